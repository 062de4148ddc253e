//! Telling systemd of the server's state, when there is a `NOTIFY_SOCKET`.

use sd_notify::NotifyState;

pub(super) fn ready() {
    notify(&[NotifyState::Ready]);
}

/// `Type=notify-reload` waits for this with its time, and then for [`ready`].
pub(super) fn reloading() {
    notify(
        &[NotifyState::Reloading]
            .into_iter()
            .chain(NotifyState::monotonic_usec_now())
            .collect::<Vec<_>>(),
    );
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping]);
}

fn notify(state: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(state) {
        tracing::warn!(%error, "cannot reach NOTIFY_SOCKET");
    }
}
