//! The commands that check or change objects.

use std::io::{Write, stdout};

use anyhow::{Context, Result, ensure};
use kkp_state::{
    Clientset, ClusterScope, DeleteOptions, Edit, Error, InstanceGroup, Manifest, Plan, PlanOptions, Warning,
};

use crate::args::{Replace, Set};

pub(crate) fn warn(warning: &Warning) {
    eprintln!("warning: {warning}");
}

pub(crate) fn validate(manifest: &Manifest, strict: bool) -> Result<()> {
    let warnings = manifest.validate()?;
    warnings.iter().for_each(warn);
    ensure!(!strict || warnings.is_empty(), "the manifest has warnings, which --strict makes errors");
    Ok(writeln!(stdout(), "the manifest is valid")?)
}

async fn carry_out(store: &Clientset, plan: &Plan, dry_run: bool) -> Result<()> {
    plan.warnings().iter().for_each(warn);
    if dry_run {
        writeln!(stdout(), "{plan}this is a dry run: nothing was written")?;
        return Ok(plan.check()?);
    }
    let applied = store.apply_plan(plan).await;
    write!(stdout(), "{:#}", applied.report)?;
    applied.into_complete()?;
    Ok(())
}

pub(crate) async fn replace(store: &Clientset, manifest: &Manifest, flags: &Replace) -> Result<()> {
    if !flags.dry_run && !flags.prune {
        let report = if flags.force {
            store.apply_manifest(manifest).await?
        } else {
            store.replace_manifest(manifest).await?
        };
        return Ok(write!(stdout(), "{report:#}")?);
    }
    let mut options = PlanOptions::new();
    if flags.force {
        options = options.creating_missing();
    }
    if flags.prune {
        options = options.pruning();
    }
    carry_out(store, &store.plan_manifest(manifest, &options).await?, flags.dry_run).await
}

pub(crate) async fn set(store: &Clientset, flags: &Set) -> Result<()> {
    let (scope, assignments) = if flags.all {
        (ClusterScope::all(), &flags.words[..])
    } else {
        let named = flags.words.split_first().filter(|(name, _)| !name.contains('='));
        let (name, assignments) = named.context("name a cluster, or give --all")?;
        (ClusterScope::named(name), assignments)
    };
    let unsets = flags.unset.iter().map(|path| Edit::unset(path));
    let edits = unsets.chain(assignments.iter().map(|text| text.parse())).collect::<Result<Vec<_>, _>>()?;
    ensure!(!edits.is_empty(), "give a PATH=VALUE, or --unset PATH");

    let plan = match &flags.group {
        Some(group) => store.plan_group_edits(&scope, group, &edits).await?,
        None => store.plan_edits(&scope, &edits).await?,
    };
    carry_out(store, &plan, flags.dry_run).await
}

pub(crate) async fn scale(store: &Clientset, name: &str, group: &str, by: i32) -> Result<()> {
    let grow = |group: &mut InstanceGroup| {
        let size = group.spec.max_size.or(group.spec.min_size).unwrap_or(0);
        let size = size.checked_add(by).filter(|size| *size >= 0);
        group.spec.max_size =
            Some(size.ok_or_else(|| Error::invalid("maxSize would be negative or too large"))?);
        Ok(())
    };
    let scaled = store.instance_groups(name)?.modify(group, grow).await?;
    Ok(writeln!(stdout(), "{group}: maxSize is {}", scaled.spec.max_size.unwrap_or(0))?)
}

pub(crate) async fn delete(store: &Clientset, name: &str, yes: bool, keep_backups: bool) -> Result<()> {
    let options = if keep_backups { DeleteOptions::new().keeping_backups() } else { DeleteOptions::new() };
    let plan = store.plan_delete(name, &options).await?;
    write!(stdout(), "{plan}")?;
    plan.check()?;
    if plan.removals().is_empty() {
        writeln!(stdout(), "there is no cluster {name}: nothing to delete")?;
    } else if yes {
        store.delete_cluster(&plan).await?;
        writeln!(stdout(), "deleted {name}")?;
    } else {
        writeln!(stdout(), "nothing was deleted: add --yes")?;
    }
    Ok(())
}
