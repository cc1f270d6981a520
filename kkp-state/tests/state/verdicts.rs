//! Our verdict on single edits, beside that of kOps' own decoder and validation.

use kkp_state::{Cluster, InstanceGroup, Manifest, UpdateOptions, Warning};
use kkp_testkit::conformance_dir;
use serde_json::{Value, json};

fn read(name: &str) -> String {
    std::fs::read_to_string(conformance_dir().unwrap().join("upstream/kops-verdicts").join(name)).unwrap()
}

/// Makes what is missing on the way.
fn apply(object: &mut Value, path: &[Value], value: Option<&Value>) {
    let Some((step, rest)) = path.split_first() else { return object.clone_from(value.unwrap()) };
    let is_removal = rest.is_empty() && value.is_none();
    if let Some(key) = step.as_str() {
        if !object.is_object() {
            *object = json!({});
        }
        return if is_removal {
            drop(object.as_object_mut().unwrap().remove(key));
        } else {
            apply(&mut object[key], rest, value);
        };
    }
    let index = usize::try_from(step.as_u64().unwrap()).unwrap();
    if !object.is_array() {
        *object = json!([]);
    }
    let items = object.as_array_mut().unwrap();
    items.resize(items.len().max(index + 1), Value::Null);
    if is_removal { drop(items.remove(index)) } else { apply(&mut items[index], rest, value) }
}

fn groups(base: &Value) -> Vec<&Value> {
    match &base["groups"] {
        Value::Object(by_name) => by_name.values().collect(),
        list => list.as_array().unwrap().iter().collect(),
    }
}

/// The warnings that the edit adds, or the error.
fn judge(base: &Value, edit: &Value) -> kkp_state::Result<Vec<Warning>> {
    let group = groups(base).into_iter().find(|group| group["metadata"]["name"] == edit["group"]);
    let old = group.unwrap_or(&base["cluster"]);
    let mut new = old.clone();
    apply(&mut new, edit["path"].as_array().unwrap(), edit.get("value"));
    let (before, mut after) = if group.is_some() {
        let [old, new] =
            [old.clone(), new].map(|group| serde_json::from_value::<InstanceGroup>(group).unwrap());
        new.validate()?;
        (old.warnings(), new.warnings())
    } else {
        let [old, new] =
            [old.clone(), new].map(|cluster| serde_json::from_value::<Cluster>(cluster).unwrap());
        if edit["update"] == true {
            new.validate_update(&old, &UpdateOptions::new())?;
        } else {
            new.validate()?;
        }
        (old.warnings(), new.warnings())
    };
    after.retain(|warning| !before.contains(warning));
    Ok(after)
}

#[test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
fn nothing_unreadable_passes_nothing_accepted_is_refused_and_refusals_are_flagged() {
    let bases: Value = serde_json::from_str(&read("bases.json")).unwrap();
    let mut wrong = Vec::new();
    let mut unflagged = Vec::new();
    let mut refusals = 0;
    for line in read("edits.jsonl").lines() {
        let edit: Value = serde_json::from_str(line).unwrap();
        let verdict = judge(&bases[edit["base"].as_str().unwrap()], &edit);
        match (edit["kops"].as_str().unwrap().trim_end_matches("-panic"), verdict) {
            ("unreadable", Ok(_)) => wrong.push(line.to_owned()),
            ("accepts", Err(error)) if edit["path"][0] == "spec" => wrong.push(format!("{line}: {error}")),
            ("refuses", verdict) => {
                refusals += 1;
                unflagged.extend(verdict.is_ok_and(|warnings| warnings.is_empty()).then(|| line.to_owned()));
            }
            _ => {}
        }
    }
    assert!(
        wrong.is_empty() && unflagged.is_empty(),
        "{}\nunflagged:\n{}",
        wrong.join("\n"),
        unflagged.join("\n")
    );
    assert_eq!(refusals, 644);
}

#[test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
fn kops_own_clusters_break_no_rule() {
    let bases: Value = serde_json::from_str(&read("bases.json")).unwrap();
    let mut found = Vec::new();
    for (name, base) in bases.as_object().unwrap() {
        let objects: Vec<_> = [&base["cluster"]].into_iter().chain(groups(base)).collect();
        let warnings = Manifest::parse(json!(objects).to_string()).unwrap().validate().unwrap();
        // A few of them have a field that kOps does not know, or leave a subnet's range to it.
        found.extend(
            warnings
                .iter()
                .filter(|warning| !["UnknownField", "SubnetWithoutCIDR"].contains(&warning.reason))
                .map(|warning| format!("{name}: {warning}")),
        );
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}
