//! The ways in which a run is disturbed. Nothing here does I/O.

use std::time::Duration;

use crate::proxy::fault::{Fault, Rule};
use crate::proxy::requests::{Request, Verb};

/// Several times as long as a pass takes on loopback.
const WATCH_LAG: Duration = Duration::from_millis(700);

/// One of the controller's writes: the proxy that it passes, and how many pass that proxy before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Write {
    pub(super) proxy: usize,
    pub(super) earlier: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    CrashBefore(Write),
    CrashAfter(Write),
    LostReply(Write),
    /// A crash after the write. Before the restart, the object is deleted and made again.
    RecreatedAfter(Write),
    LaggingWatches,
}

/// Events and Leases are written beside the work, at no fixed point.
pub(super) fn is_work(request: &Request) -> bool {
    request.is_write() && !request.path.split('/').any(|segment| ["events", "leases"].contains(&segment))
}

impl Mishap {
    /// Those of a run with this many writes at each proxy.
    pub(super) fn all(writes: &[usize], can_recreate: bool) -> Vec<Self> {
        let mut mishaps = vec![Self::LaggingWatches];
        for (proxy, count) in writes.iter().copied().enumerate() {
            for earlier in 0..count {
                let write = Write { proxy, earlier };
                mishaps.extend([Self::CrashBefore(write), Self::CrashAfter(write), Self::LostReply(write)]);
                if can_recreate && [0, count / 2, count - 1].contains(&earlier) {
                    mishaps.push(Self::RecreatedAfter(write));
                }
            }
        }
        mishaps
    }

    pub(super) fn write(self) -> Option<Write> {
        match self {
            Self::CrashBefore(write)
            | Self::CrashAfter(write)
            | Self::LostReply(write)
            | Self::RecreatedAfter(write) => Some(write),
            Self::LaggingWatches => None,
        }
    }

    pub(super) fn is_crash(self) -> bool {
        !matches!(self, Self::LostReply(_) | Self::LaggingWatches)
    }

    /// What the proxy at this index must do.
    pub(super) fn rule(self, proxy: usize) -> Option<Rule> {
        let fault = match self {
            Self::CrashBefore(_) => Fault::Hang,
            Self::CrashAfter(_) | Self::RecreatedAfter(_) => Fault::HangReply,
            Self::LostReply(_) => Fault::LoseReply,
            Self::LaggingWatches => {
                let lag = Rule::new(Fault::LagReply(WATCH_LAG)).times(usize::MAX);
                return Some(lag.matching(|request| request.verb == Verb::Watch));
            }
        };
        let write = self.write().filter(|write| write.proxy == proxy)?;
        Some(Rule::new(fault).matching(is_work).after(write.earlier))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_write_has_three_mishaps_and_three_of_each_proxy_have_a_fourth() {
        for (writes, can_recreate, expected) in
            [(&[0][..], true, 1), (&[1], true, 5), (&[2, 7], false, 28), (&[2, 7], true, 33)]
        {
            assert_eq!(Mishap::all(writes, can_recreate).len(), expected, "{writes:?}");
        }
    }
}
