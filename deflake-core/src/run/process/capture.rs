//! The start and the end of a stream of any length.

use std::collections::VecDeque;

use super::OnOutput;
use crate::machine::unfinished_secret;

const KEPT_AT_EACH_END: usize = 256 * 1024;

pub struct Capture<'a> {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
    on_output: Option<OnOutput<'a>>,
    /// Not yet passed on: a secret that came in two pieces could not be masked.
    held: Vec<u8>,
}

impl<'a> Capture<'a> {
    pub fn new(on_output: Option<OnOutput<'a>>) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), left_out: 0, on_output, held: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Some(on_output) = self.on_output {
            self.held.extend(bytes);
            let ready = self.held.len() - unfinished_secret(&self.held);
            on_output(self.held.drain(..ready).as_slice());
        }
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_AT_EACH_END - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(KEPT_AT_EACH_END);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    pub fn into_text(mut self) -> String {
        self.on_output.inspect(|on_output| on_output(&self.held));
        if self.left_out > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
