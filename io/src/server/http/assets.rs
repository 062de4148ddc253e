//! The dashboard's files, as they are in the source. They hold no data, so they need no login.

use super::reply::{self, Response};

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (concat!("/", $name), $media_type, include_str!(concat!("../../../dashboard/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../../dashboard/index.html")),
    asset!("icon.svg", "image/svg+xml"),
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("actions.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("dialog.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("live.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("message.js", SCRIPT),
    asset!("messages.js", SCRIPT),
    asset!("overview.js", SCRIPT),
    asset!("payload.js", SCRIPT),
    asset!("queue.js", SCRIPT),
    asset!("schedules.js", SCRIPT),
    asset!("settings.js", SCRIPT),
    asset!("streams.js", SCRIPT),
];

pub(super) fn find(path: &str) -> Option<Response> {
    FILES
        .iter()
        .find(|file| file.0 == path)
        .map(|&(_, media_type, text)| reply::whole(media_type, text))
}
