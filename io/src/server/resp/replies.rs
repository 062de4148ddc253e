//! Encoding the broker's replies.

use leaseq::{Error, Update};

use super::{refusal, rows};
use crate::resp::{Encoder, error_word};
use crate::server::broker::{Detail, Refusal, Reply, ReplyEncoder, Row};

impl ReplyEncoder for Encoder {
    fn as_bytes(&self) -> &[u8] {
        Encoder::as_bytes(self)
    }

    fn buffer(&mut self) -> &mut Vec<u8> {
        Encoder::buffer(self)
    }

    fn reply(&mut self, reply: Reply) {
        match reply {
            Reply::Done => _ = self.status("OK"),
            Reply::Nothing => _ = self.nil(),
            Reply::Count(count) => _ = self.integer(count),
            Reply::Flags(flags) => {
                _ = flags
                    .iter()
                    .fold(self.array(flags.len()), |out, &flag| out.integer(flag.into()))
            }
            Reply::Stored(enqueued) => rows::enqueued(self, &enqueued),
            Reply::StoredMany(batch) => {
                self.array(batch.len());
                batch.iter().for_each(|enqueued| rows::enqueued(self, enqueued));
            }
            Reply::Position(at, Detail::Brief) => _ = self.integer(at.seq()),
            Reply::Position(at, Detail::Full) => _ = self.array(2).integer(at.seq()).display(at),
            Reply::Committed(replies) => {
                self.array(replies.len());
                replies.into_iter().for_each(|reply| self.reply(reply));
            }
            Reply::QueueSpec(spec) => rows::queue_settings(self, spec.settings()),
            Reply::StreamSpec(spec) => rows::stream_settings(self, &spec),
            Reply::QueueStats(stats) => rows::queue_stats(self, &stats),
            Reply::StreamStats(stats) => rows::stream_stats(self, &stats),
            Reply::Chunk(chunk) => _ = self.array(2).bulk(chunk.file).bulk(chunk.bytes),
        }
    }

    fn refusal(&mut self, refusal: &Refusal) {
        refusal::encode(self, refusal);
    }

    #[inline]
    fn listing(&mut self, rows: usize) {
        self.array(rows);
    }

    #[inline]
    fn row_start(&mut self, row: Row<'_>) {
        rows::before_payload(self, row).start_bulk(row.payload().len());
    }

    #[inline]
    fn row_end(&mut self, row: Row<'_>) {
        rows::after_payload(self.end_bulk(), row);
    }

    fn update(&mut self, update: Result<&Update, &Error>) {
        match update {
            Ok(Update::Tip(seq)) => _ = self.push(2).bulk("tip").integer(*seq),
            Ok(Update::Reset { delivered, tip, .. }) => {
                self.push(3).bulk("reset").integer(*delivered).integer(*tip);
            }
            Ok(_) => {}
            Err(it) => _ = self.push(3).bulk("error").bulk(error_word(it.kind())).display(it),
        }
    }
}
