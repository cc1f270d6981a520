//! What the steps of one call of the provider share.

use std::time::Duration;

use kkp_core::__private::error::found;
use kkp_core::machine::{MachineContext, TerminalReason};
use kkp_core::{Error, Result};
use kkp_credentials::config_var::ConfigVarResolver;

use crate::engine::{EngineClient, System};
use crate::machine::decide::terminal_unless_transient;
use crate::machine::status::attempt::Attempt;
use crate::machine::status::store::StatusStore;

pub(crate) struct Pass<'a> {
    pub(crate) context: &'a MachineContext,
    pub(crate) status: StatusStore<'a>,
    pub(crate) engine: EngineClient,
    pub(crate) system: &'a dyn System,
    pub(crate) resolver: &'a ConfigVarResolver,
    /// How long the VM of an unclear provision call is searched for.
    pub(crate) grace: Duration,
    /// The reason for a request that the Engine refuses.
    pub(crate) reason: TerminalReason,
}

impl Pass<'_> {
    pub(super) fn engine_error(&self, error: Error) -> Error {
        terminal_unless_transient(error, self.reason)
    }

    /// An Engine reply, with 404 as `None`.
    pub(super) fn found<T>(&self, reply: Result<T>) -> Result<Option<T>> {
        found(reply).map_err(|error| self.engine_error(error))
    }

    pub(super) fn search_notice(&self, attempt: &Attempt) -> String {
        format!(
            "Searching for the VM to adopt it until {:.0}, before provisioning again.",
            attempt.end_of(self.grace)
        )
    }
}
