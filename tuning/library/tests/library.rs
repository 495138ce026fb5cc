//! The library's rules, against a plain model of them.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rlopt_library::{Entry, Error, Filter, Library, NewJob, Target, Trial, Workload};
use serde_json::json;

/// A workload's number, its costs, and whether it failed.
type Attempt = (u8, Vec<u8>, bool);

fn trial(number: usize, (workload, costs, failed): &Attempt) -> Trial {
    let target = Target::new(["cpu -a=1 -b=2", "cpu -b=2  -a=1"][number % 2]);
    let kwargs = [json!({"x": 1, "y": 2}), json!({"y": 2, "x": 1})][number / 2 % 2].clone();
    let costs = costs.iter().map(|&cost| cost.into()).collect();
    let mut trial =
        Trial::new(target, Workload::new("t", json!([workload]), kwargs), json!(number), costs);
    trial.error = (*failed).into();
    trial
}

fn add(library: &mut Library, trials: &[Trial]) {
    let mut job = NewJob::new("it's a \"job\"; --");
    job.keep_trials = true;
    let written = library.write(|writer| {
        let job = writer.start_job(&job)?;
        trials.iter().try_for_each(|trial| writer.add(&job, "random", trial).map(drop))?;
        writer.end_job(&job)
    });
    written.unwrap();
}

fn entries(library: &Library) -> Vec<Entry> {
    let mut all = Vec::new();
    let listed = library.entries(&Filter::default(), |entry| {
        all.push(entry);
        Ok::<_, Error>(())
    });
    listed.map(|()| all).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_first_of_the_cheapest_successes_stays_also_through_merges(
        attempts in prop::collection::vec((0..4u8, prop::collection::vec(0..6u8, 1..4), any::<bool>()), 0..40),
        cut in any::<prop::sample::Index>(),
    ) {
        let trials: Vec<_> = attempts.iter().enumerate().map(|(number, it)| trial(number, it)).collect();
        let mut expected = BTreeMap::<u8, (f64, &Trial)>::new();
        for ((workload, ..), trial) in attempts.iter().zip(&trials).filter(|pair| !pair.0.2) {
            let mean = trial.costs.iter().sum::<f64>() / trial.costs.len() as f64;
            if expected.get(workload).is_none_or(|best| mean < best.0) {
                expected.insert(*workload, (mean, trial));
            }
        }

        let folder = tempfile::tempdir().unwrap();
        let [mut first, mut second] = ["a", "b"].map(|name| Library::create(folder.path().join(name)).unwrap());
        let (early, late) = trials.split_at(cut.index(trials.len() + 1));
        add(&mut first, early);
        add(&mut second, late);
        first.write(|writer| writer.merge(&second)).unwrap();
        prop_assert_eq!(first.write(|writer| writer.merge(&second)).unwrap().improved, 0);

        let (found, jobs) = (entries(&first), first.jobs().unwrap());
        prop_assert!(found.iter().map(|entry| (entry.cost, &entry.trial)).eq(expected.into_values()));
        let mut logged = Vec::new();
        for job in &jobs {
            let before = logged.len();
            first.trials(&job.id, |trial| {
                logged.push(trial);
                Ok::<_, Error>(())
            }).unwrap();
            prop_assert_eq!(job.trials, (logged.len() - before) as u64);
            let mut own = found.iter().filter(|entry| entry.job == job.id);
            prop_assert!(own.all(|entry| logged[before..].contains(&entry.trial)));
        }
        prop_assert_eq!((jobs.len(), logged), (2, trials));
    }
}

#[test]
fn a_write_that_fails_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut library = Library::create(folder.path()).unwrap();
    let good = trial(0, &(0, vec![1], false));
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    let spoil = |change: &dyn Fn(&mut Trial)| {
        let mut bad = good.clone();
        change(&mut bad);
        bad
    };
    for (bad, cause) in [
        (spoil(&|bad| bad.costs.clear()), "has no mean cost"),
        (spoil(&|bad| bad.costs.push(f64::NAN)), "is not finite"),
        (spoil(&|bad| bad.config = deep.clone()), "nests over 64 deep"),
    ] {
        let written = library.write(|writer| {
            let job = writer.start_job(&NewJob::new(""))?;
            writer.add(&job, "", &good)?;
            writer.add(&job, "", &bad)
        });
        assert!(written.unwrap_err().to_string().ends_with(cause));
        assert!(entries(&library).is_empty() && library.jobs().unwrap().is_empty());
    }
}

#[test]
fn a_visitor_keeps_no_writer_waiting_and_sees_one_state() {
    let folder = tempfile::tempdir().unwrap();
    let mut reader = Library::create(folder.path()).unwrap();
    let with_cost = |cost| [0, 1, 2].map(|workload| trial(0, &(workload, vec![cost], false)));
    add(&mut reader, &with_cost(5));

    let mut costs = Vec::new();
    let visited = reader.entries(&Filter::default(), |entry| {
        let (path, (done, written)) = (folder.path().to_owned(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            add(&mut Library::open(path).unwrap(), &with_cost(4));
            done.send(())
        });
        written.recv_timeout(std::time::Duration::from_secs(120)).expect("the writer is blocked");
        costs.push(entry.cost);
        Ok::<_, Error>(())
    });
    visited.unwrap();
    assert_eq!(costs, [5.0; 3]);
    assert_eq!(Vec::from_iter(entries(&reader).iter().map(|entry| entry.cost)), [4.0; 3]);
}
