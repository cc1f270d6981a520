//! Decides what the record and the Engine's answers mean. Nothing here does I/O or reads a clock.

use std::time::Duration;

use jiff::Timestamp;
use kkp_core::machine::TerminalReason;
use kkp_core::{Error, ErrorKind};

use super::status::attempt::Attempt;
use super::status::record::Record;
use crate::engine::{NicInfo, Task, TaskId, TaskState, VmId, VmInfo};

/// The longest that any of Anexia's own clients waits.
const LONGEST_TASK: Duration = Duration::from_secs(3600);

/// The one thing on record that is to be asked about first.
#[derive(Debug, PartialEq)]
pub(super) enum Stage {
    Deleting(TaskId),
    Built(VmId),
    Building(TaskId),
    /// Only attempts, which may have built a VM.
    Unsettled,
    Empty,
}

pub(super) fn stage(record: &Record) -> Stage {
    if !record.deletion.is_empty() {
        Stage::Deleting(record.deletion.clone())
    } else if !record.vm.is_empty() {
        Stage::Built(record.vm.clone())
    } else if !record.task.is_empty() {
        Stage::Building(record.task.clone())
    } else if !record.attempts.is_empty() {
        Stage::Unsettled
    } else {
        Stage::Empty
    }
}

/// What became of the task that builds a VM.
pub(super) enum TaskVerdict {
    Running,
    Overdue,
    Built(VmId),
    Failed(Task),
    /// The Engine has forgotten the task or does not name the VM, which must be searched for.
    NamesNoVm,
}

pub(super) fn is_overdue(task_start: Option<Timestamp>, now: Timestamp) -> bool {
    task_start.and_then(|start| start.checked_add(LONGEST_TASK).ok()).is_some_and(|due| due < now)
}

pub(super) fn judge_task(task: Option<Task>, started: Option<Timestamp>, now: Timestamp) -> TaskVerdict {
    let Some(task) = task else { return TaskVerdict::NamesNoVm };

    match task.state() {
        TaskState::Running if is_overdue(started, now) => TaskVerdict::Overdue,
        TaskState::Running => TaskVerdict::Running,
        TaskState::Failed | TaskState::Cancelled => TaskVerdict::Failed(task),
        TaskState::Done if task.vm.is_empty() => TaskVerdict::NamesNoVm,
        TaskState::Done => TaskVerdict::Built(task.vm),
    }
}

/// Whether a VM's name is exactly `<digits>-<the Machine's name>`.
pub(super) fn is_namesake(vm: &str, machine: &str) -> bool {
    let Some((customer, rest)) = vm.split_once('-') else { return false };
    rest == machine && !customer.is_empty() && customer.bytes().all(|byte| byte.is_ascii_digit())
}

/// A VM with the Machine's name that is not on record.
pub(super) struct Namesake {
    pub(super) id: VmId,
    pub(super) vm: VmInfo,
}

/// The namesakes that an attempt may have built. Without addresses to go by, that is all of them.
pub(super) fn candidates(attempt: &Attempt, namesakes: &[Namesake]) -> Vec<VmId> {
    let fitting =
        namesakes.iter().filter(|namesake| attempt.addresses.is_empty() || attempt.built(&namesake.vm));
    fitting.map(|namesake| namesake.id.clone()).collect()
}

#[derive(Debug, PartialEq)]
pub(super) enum SearchVerdict {
    Adopt(Attempt, VmId),
    Ambiguous(Vec<VmId>),
    /// Nothing yet, but it is too early to give up.
    SearchUntil(Timestamp),
    /// With the namesakes that show no address, and so cannot be told from ours.
    GiveUp(Vec<VmId>),
}

/// Matches attempts, the latest first, with what a search found that began at `started`.
pub(super) fn judge_search(
    attempts: &[Attempt],
    namesakes: &[Namesake],
    grace: Duration,
    started: Timestamp,
) -> SearchVerdict {
    for attempt in attempts.iter().rev() {
        match &candidates(attempt, namesakes)[..] {
            [] => {}
            [vm] if !attempt.addresses.is_empty() => {
                return SearchVerdict::Adopt(attempt.clone(), vm.clone());
            }
            several => return SearchVerdict::Ambiguous(several.to_vec()),
        }
    }
    // Only a search that began after the grace period can end it.
    let deadline =
        attempts.iter().filter(|attempt| !attempt.failed).map(|attempt| attempt.end_of(grace)).max();
    if let Some(deadline) = deadline.filter(|deadline| started < *deadline) {
        return SearchVerdict::SearchUntil(deadline);
    }
    let shows_no_address =
        |namesake: &&Namesake| namesake.vm.nics.iter().flat_map(NicInfo::addresses).next().is_none();
    SearchVerdict::GiveUp(
        namesakes.iter().filter(shows_no_address).map(|namesake| namesake.id.clone()).collect(),
    )
}

/// Marks an Engine error as terminal, unless a retry may cure it.
pub(super) fn terminal_unless_transient(error: Error, reason: TerminalReason) -> Error {
    match error.kind() {
        ErrorKind::Unavailable | ErrorKind::Conflict => error,
        // Only Kubernetes gives a reason: the controller lacks a right, and nothing is wrong with the Machine.
        ErrorKind::Denied if error.status_reason().is_some() => error,
        ErrorKind::Denied => error.with_terminal_reason(TerminalReason::InvalidConfiguration),
        _ => error.with_terminal_reason(reason),
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::constant(second, 0)
    }

    fn namesake(id: &str, addresses: &[&str]) -> Namesake {
        Namesake {
            id: id.into(),
            vm: serde_json::from_value(json!({"network": [{"ips_v4": addresses}]})).unwrap(),
        }
    }

    #[test]
    fn only_the_customer_number_may_precede_the_name() {
        for (vm, expected) in [
            ("123-worker", true),
            ("123-a-worker", false),
            ("x1-worker", false),
            ("-worker", false),
            ("worker", false),
        ] {
            assert_eq!(is_namesake(vm, "worker"), expected, "{vm}");
        }
    }

    #[test]
    fn a_search_adopts_by_address_and_gives_up_only_after_the_grace_period() {
        let attempt = Attempt::new(at(100), [IpAddr::from([10, 0, 0, 1])]);
        let without_address = Attempt::new(at(100), []);
        let ours = |id| namesake(id, &["10.0.0.1"]);
        for (attempt, namesakes, started, expected) in [
            (
                &attempt,
                vec![namesake("other", &["10.0.0.2"]), ours("a")],
                100,
                SearchVerdict::Adopt(attempt.clone(), "a".into()),
            ),
            (
                &attempt,
                vec![ours("a"), ours("b")],
                100,
                SearchVerdict::Ambiguous(vec!["a".into(), "b".into()]),
            ),
            (&without_address, vec![ours("a")], 100, SearchVerdict::Ambiguous(vec!["a".into()])),
            (&attempt, vec![namesake("silent", &[])], 159, SearchVerdict::SearchUntil(at(160))),
            (&attempt, vec![namesake("silent", &[])], 160, SearchVerdict::GiveUp(vec!["silent".into()])),
        ] {
            assert_eq!(
                judge_search(std::slice::from_ref(attempt), &namesakes, Duration::from_secs(60), at(started)),
                expected
            );
        }
    }

    #[test]
    fn a_task_is_judged_by_its_state_its_vm_and_its_age() {
        for (task, now, expected) in [
            (json!({"status": 2}), 3600, "running"),
            (json!({"status": 2}), 3601, "overdue"),
            (json!({"status": 1, "vm_identifier": "a"}), 9999, "built"),
            (json!({"status": 1}), 0, "search"),
            (json!(null), 0, "search"),
            (json!({"status": 3}), 0, "failed"),
        ] {
            let verdict = match judge_task(serde_json::from_value(task).unwrap(), Some(at(0)), at(now)) {
                TaskVerdict::Running => "running",
                TaskVerdict::Overdue => "overdue",
                TaskVerdict::Built(_) => "built",
                TaskVerdict::Failed(_) => "failed",
                TaskVerdict::NamesNoVm => "search",
            };
            assert_eq!(verdict, expected);
        }
    }
}
