//! Neither batches nor workers change a single bit of a model.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use crate::common::{Data, Feature, Random, categorical, ordered};
use glasswood::*;

/// A worker that is a thread. Its lines close when it ends.
struct Thread {
    rank: usize,
    outboxes: Vec<Sender<Vec<u8>>>,
    inboxes: Vec<Mutex<Receiver<Vec<u8>>>>,
}

impl Cluster for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.outboxes.len()
    }

    fn send(&self, to: usize, message: &[u8]) -> Result<()> {
        self.outboxes[to].send(message.to_vec()).map_err(|error| Error::Callback(error.into()))
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        self.inboxes[from].lock().unwrap().recv().map_err(|error| Error::Callback(error.into()))
    }
}

fn on_workers<T: Send>(size: usize, work: impl Fn(Arc<Thread>) -> T + Sync) -> Vec<T> {
    let mut threads =
        Vec::from_iter((0..size).map(|rank| Thread { rank, outboxes: vec![], inboxes: vec![] }));
    for (from, to) in (0..size * size).map(|pair| (pair / size, pair % size)) {
        let (outbox, inbox) = channel();
        threads[from].outboxes.push(outbox);
        threads[to].inboxes.push(inbox.into());
    }
    std::thread::scope(|scope| {
        let running =
            Vec::from_iter(threads.into_iter().map(|own| scope.spawn(|| work(own.into()))));
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn features() -> Vec<Feature> {
    vec![
        ordered(1 << 30, 0.1),
        ordered(1 << 30, 0.97),
        ordered(1100, 0.0),
        ordered(2, 0.0001),
        ordered(20, 0.1),
        categorical(900, 0.1),
        categorical(3, 0.2),
    ]
}

/// Runs of rows of random lengths.
fn parts(rows: usize, count: usize, random: &mut Random) -> Vec<Vec<usize>> {
    let mut ends =
        Vec::from_iter((1..count).map(|_| 1 + random.below(rows - 1) as usize).chain([0, rows]));
    ends.sort_unstable();
    ends.array_windows().map(|&[start, end]| (start..end).collect()).collect()
}

fn in_batches(batches: &[Data]) -> Table<'_> {
    let rows = batches.iter().map(|batch| batch.labels.len()).sum();
    Table::from_batches(rows, |take| batches.iter().try_for_each(|batch| take(&batch.table())))
        .unwrap()
}

fn fit(params: &Params, table: &Table, data: &Data) -> Result<(Vec<u8>, Vec<Curve>)> {
    let plain = Dataset::new(table, &data.labels)?;
    let weighted = plain.clone().with_weights(&data.weights)?;
    let training = if params.seed % 2 == 1 { &weighted } else { &plain };
    let trainer = Trainer::new(params.clone()).eval("plain", &plain).eval("weighted", &weighted);
    trainer.fit(training).map(|fit| (fit.model.to_json(), fit.history))
}

fn cases() -> impl Iterator<Item = (Params, Data)> {
    use Objective::*;
    let base = Params::default().n_estimators(3).nthread(2);
    let sampled = base.clone().subsample(0.7).colsample_bytree(0.8).colsample_bynode(0.8);
    let by_gradient = sampled.clone().sampling_method(SamplingMethod::GradientBased);
    let all = [
        base.clone().max_bin(1000).max_depth(9),
        base.clone().objective(Logistic).eval_metric(vec![
            Metric::Auc,
            Metric::AucPr,
            Metric::LogLoss,
        ]),
        sampled.clone().objective(SoftProb).max_leaves(20).extra_trees(0.5),
        sampled.clone().grow_policy(GrowPolicy::Symmetric).max_bin(400),
        sampled.clone().max_depth(0).max_leaves(40).grow_policy(GrowPolicy::Lossguide),
        by_gradient.clone().objective(Poisson).monotone(0, Direction::Increasing),
        by_gradient.objective(AbsoluteError).num_parallel_tree(2),
        sampled.objective(Quantile).quantile_alpha(vec![0.1, 0.8]),
        base.objective(PseudoHuber),
    ];
    (0..).zip(all).map(|(seed, params)| {
        let like = if [Logistic, SoftProb, Poisson].contains(&params.objective) {
            params.objective
        } else {
            SquaredError
        };
        (params.seed(seed), Data::new(seed as u64, 70_001, &features(), like))
    })
}

#[test]
fn workers_get_the_trees_of_one_machine() -> Result<()> {
    let mut random = Random(0);
    for ((params, data), size) in cases().zip([2, 3, 5, 2, 4, 3, 6, 1, 7]) {
        let (expected, parts) =
            (fit(&params, &data.table(), &data)?, parts(70_001, 11, &mut random));
        for found in on_workers(size, |cluster| {
            let own =
                Vec::from_iter(parts.iter().enumerate().rev().skip(cluster.rank).step_by(size));
            let share = data.select(&Vec::from_iter(own.iter().flat_map(|part| part.1).copied()));
            let table =
                share.table().shared(cluster, own.iter().map(|part| (part.0, part.1.len())))?;
            fit(&params, &table, &share)
        }) {
            assert!(found? == expected, "{size} workers, {params:?}");
        }
    }
    Ok(())
}

#[test]
fn batches_give_the_trees_of_the_whole_table() -> Result<()> {
    let (mut random, base) = (Random(1), Params::default().n_estimators(2));
    let unshared = [
        base.clone().min_cat_to_encode(9),
        base.clone().tree_method(TreeMethod::Approx),
        base.tree_method(TreeMethod::Exact),
    ];
    let unshared =
        unshared.map(|params| (params, Data::new(9, 40_000, &features(), Objective::SquaredError)));
    for (params, data) in cases().step_by(2).chain(unshared) {
        let batches = Vec::from_iter(
            parts(data.labels.len(), 9, &mut random).iter().map(|rows| data.select(rows)),
        );
        assert!(
            fit(&params, &in_batches(&batches), &data)? == fit(&params, &data.table(), &data)?,
            "{params:?}"
        );
    }
    Ok(())
}

#[test]
fn batches_and_workers_give_the_same_ebm() -> Result<()> {
    let data = Data::new(2, 3000, &features(), Objective::SquaredError);
    let batches =
        Vec::from_iter(parts(3000, 5, &mut Random(2)).iter().map(|rows| data.select(rows)));
    let fit = |table: &Table, cluster: Option<Arc<Thread>>| {
        let data = Dataset::new(table, &data.labels)?.with_weights(&data.weights)?;
        let trainer =
            EbmTrainer::new(EbmParams::default().outer_bags(19).max_rounds(20)).eval("own", &data);
        let trainer = cluster.into_iter().fold(trainer, |trainer, cluster| trainer.spread(cluster));
        trainer.fit(&data).map(|fit| (fit.model.to_json(), fit.history))
    };
    let expected = fit(&data.table(), None)?;
    assert!(fit(&in_batches(&batches), None)? == expected);
    for size in [2, 3, 4] {
        for found in on_workers(size, |cluster| fit(&data.table(), Some(cluster))) {
            assert!(found? == expected, "{size} workers");
        }
    }
    Ok(())
}

#[test]
fn a_worker_that_leaves_ends_the_others_fits() {
    let data = Data::new(3, 500, &features(), Objective::SquaredError);
    let results = on_workers(3, |cluster| {
        let (rank, params) =
            (cluster.rank, Params::default().n_estimators(if cluster.rank == 1 { 2 } else { 9 }));
        fit(&params, &data.table().shared(cluster, [(rank, 500)])?, &data)
    });
    assert!(matches!(results[..], [Err(Error::Callback(_)), Ok(_), Err(Error::Callback(_))]));
}
