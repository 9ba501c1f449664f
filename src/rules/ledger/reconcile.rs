//! Where several kinds of finding have one cause.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::{Cause, Causes, Ledger};
use crate::report::{Kind, Severity};
use crate::table::{Order, Partition};

impl Ledger<'_> {
    /// One cause, one finding: drops or joins what is the same cause under two kinds.
    pub(super) fn reconcile(&mut self, order: &Order, newest: Option<&[u8]>) {
        let worst = |causes: &Causes, kind, column: &Option<String>| {
            causes
                .get(&(kind, column.clone()))
                .and_then(|causes| causes.iter().map(|cause| cause.symptom.severity).max())
        };
        for (kind, column) in self.causes.keys().cloned().collect_vec() {
            let (drift, mixed) =
                (worst(&self.causes, Kind::TypeDrift, &column), worst(&self.causes, Kind::MixedTypes, &column));
            let key = (kind, column.clone());
            let unparsed = column.is_some() && worst(&self.causes, Kind::InvalidDefinition, &column).is_some();
            match kind {
                _ if unparsed && kind != Kind::InvalidDefinition => drop(self.causes.remove(&key)),
                Kind::EtlTypeChange if drift.max(mixed) > Some(Severity::Info) => drop(self.causes.remove(&key)),
                Kind::MixedTypes if drift == Some(Severity::Error) && mixed != drift => drop(self.causes.remove(&key)),
                Kind::MixedTypes if drift == Some(Severity::Error) => {
                    let drifted = self.causes.remove(&(Kind::TypeDrift, column)).unwrap_or_default();
                    self.causes.entry(key).or_default().extend(drifted);
                }
                Kind::UndeclaredColumn => {
                    let is_old = |partition: &Arc<Partition>| {
                        newest.is_some_and(|newest| *order.moment(&partition.values) < *newest)
                    };
                    let causes = self.causes.entry(key).or_default();
                    let dropped =
                        causes.iter().all(|cause| !cause.partitions.is_empty() && cause.partitions.iter().all(is_old));
                    for cause in
                        causes.iter_mut().filter(|cause| dropped && cause.symptom.severity == Severity::Warning)
                    {
                        cause.symptom.severity = Severity::Info;
                    }
                }
                _ => {}
            }
        }
        self.suggest_renames();
    }

    /// A column that vanishes just where one undeclared sibling appears was probably renamed.
    fn suggest_renames(&mut self) {
        let parent = |column: &Option<String>| {
            column.as_deref().and_then(|path| path.rsplit_once('.')).map(|(parent, _)| parent.to_owned())
        };
        let places = |causes: &[Cause]| -> HashSet<*const Partition> {
            causes.iter().flat_map(|cause| &cause.partitions).map(Arc::as_ptr).collect()
        };
        let undeclared = self
            .causes
            .iter()
            .filter(|((kind, column), _)| *kind == Kind::UndeclaredColumn && !column.iter().any(|c| c.ends_with('*')));
        let undeclared = undeclared.map(|((_, column), causes)| (column.clone(), places(causes))).collect_vec();
        let lacking =
            self.causes.iter_mut().filter(|((kind, _), _)| matches!(kind, Kind::MissingColumn | Kind::AllNullColumn));
        for ((_, column), causes) in lacking.filter(|_| !undeclared.is_empty()) {
            let here = places(causes);
            let siblings = undeclared
                .iter()
                .filter(|(other, there)| other != column && parent(other) == parent(column) && *there == here);
            let likeness = |other: &str| strsim::jaro_winkler(other, column.as_deref().unwrap_or_default());
            let siblings = siblings.filter_map(|(other, _)| other.as_deref()).collect_vec();
            let best = siblings.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let Some(best) = best.filter(|best| siblings.len() == 1 && !here.is_empty() || likeness(best) > 0.8) else {
                continue;
            };
            for Cause { symptom, .. } in causes.iter_mut().filter(|cause| cause.symptom.renamed_to.is_none()) {
                symptom.message += &format!("; it may have been renamed to {best}");
                symptom.renamed_to = Some((*best).to_owned());
            }
        }
    }
}
