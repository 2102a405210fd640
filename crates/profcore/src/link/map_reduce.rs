//! Asks every node a question. The same code answers it on this machine's threads and on a
//! cluster's workers.

use std::any::type_name;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::node_context::Shard;
use super::{NodeContext, RunMetadata, ShuffleMessage};
use crate::model::{Error, Loss};
use crate::storage::{BlobRef, BlobStore};

/// How many answers exist at once, for each of our threads and on a cluster.
const THREAD_WAVE: usize = 32;
const CLUSTER_WAVE: usize = 2048;

/// Work on any number of nodes. Most is a [`MapTask`].
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it gives.
    type Output: Serialize + DeserializeOwned + Send;

    /// Whether it needs the nodes' event graphs.
    const NEEDS_EVENTS: bool = false;

    /// Whether its output is so large that a thread should hold only one.
    const IS_BULKY: bool = false;

    /// Does it.
    fn run(&self, contexts: &[NodeContext], blobs: &BlobStore) -> Option<Self::Output>;
}

/// What one node can answer alone, from its records and its mail.
pub trait MapTask: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What a node says. It should be small, however long the node's log.
    type Partial: Serialize + DeserializeOwned + Send;

    /// Whether it needs the node's event graph.
    const NEEDS_EVENTS: bool = false;

    /// Whether an answer is so large that a thread should hold only one.
    const IS_BULKY: bool = false;

    /// Answers it.
    fn map(&self, context: &NodeContext) -> Self::Partial;
}

impl<Q: MapTask> Job for Q {
    type Output = Q::Partial;
    const NEEDS_EVENTS: bool = <Q as MapTask>::NEEDS_EVENTS;
    const IS_BULKY: bool = <Q as MapTask>::IS_BULKY;

    fn run(&self, contexts: &[NodeContext], _: &BlobStore) -> Option<Q::Partial> {
        contexts.first().map(|context| self.map(context))
    }
}

/// Two questions at once, so that a parked node is fetched and joined only once.
impl<A: MapTask, B: MapTask> MapTask for (A, B) {
    type Partial = (A::Partial, B::Partial);

    fn map(&self, context: &NodeContext) -> Self::Partial {
        context.run().program();
        rayon::join(|| self.0.map(context), || self.1.map(context))
    }
}

/// The same, one after the other, for when the second needs figures that the first measures.
#[derive(Serialize, Deserialize)]
pub struct InTurn<A, B>(pub (A, B));

impl<A: MapTask, B: MapTask> MapTask for InTurn<A, B> {
    type Partial = (A::Partial, B::Partial);

    fn map(&self, context: &NodeContext) -> Self::Partial {
        (self.0.0.map(context), self.0.1.map(context))
    }
}

/// Mail that every node writes unasked.
pub trait ShuffleWriter: ShuffleMessage {
    /// Whether it needs the node's event graph.
    const NEEDS_EVENTS: bool = false;

    /// What a node has for others, each with the receiver's position.
    fn write(context: &NodeContext) -> impl IntoIterator<Item = (usize, Self)>;
}

/// The question that has a node write its mail of one type.
#[derive(Serialize, Deserialize)]
pub struct ShuffleStage<M>(PhantomData<fn() -> M>);

impl<M> Default for ShuffleStage<M> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<M: ShuffleWriter> MapTask for ShuffleStage<M> {
    type Partial = Vec<(usize, BlobRef)>;
    const NEEDS_EVENTS: bool = M::NEEDS_EVENTS;

    fn map(&self, context: &NodeContext) -> Self::Partial {
        M::write(context).into_iter().map(|(to, mail)| (to, context.blobs.send(&mail))).collect()
    }
}

/// Other machines, which call [`work`] for us.
pub trait Cluster: Debug + Send + Sync {
    /// The result of each task, in order; none if the cluster has been closed.
    fn work(&self, tasks: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>, Loss>;
}

/// A job on its way to a worker: its type, itself, the run's [`RunMetadata`] and its nodes.
type Task<S> = (String, BlobRef, BlobRef, Vec<S>);

/// A type of job, as a worker looks it up.
#[derive(Clone, Copy)]
pub struct JobKind {
    name: fn() -> &'static str,
    work: Work,
}

/// Does the job in a letter on some nodes, and gives its output as bytes.
type Work = fn(&BlobRef, &[Shard], &Arc<RunMetadata>, &Arc<BlobStore>) -> Option<Vec<u8>>;

impl JobKind {
    /// That of `J`.
    pub const fn of<J: Job>() -> Self {
        Self {
            name: type_name::<J>,
            work: |job, slots, common, blobs| {
                let output = run(&blobs.open::<J>(job)?, slots.iter(), common, blobs)?;
                blobs.or_lose(postcard::to_stdvec(&output))
            },
        }
    }
}

fn run<'a, J: Job>(
    job: &J,
    slots: impl Iterator<Item = &'a Shard>,
    common: &'a Arc<RunMetadata>,
    blobs: &'a Arc<BlobStore>,
) -> Option<J::Output> {
    let context = |slot| {
        let mut context = NodeContext::new(slot, common, blobs);
        context.with_events = J::NEEDS_EVENTS;
        context
    };
    job.run(&slots.map(context).collect::<Vec<_>>(), blobs)
}

/// Does one of a cluster's tasks. It changes nothing that exists, so it can be done again.
pub fn work(
    kinds: impl IntoIterator<Item = JobKind>,
    folder: &Path,
    task: &[u8],
) -> Result<Vec<u8>, Error> {
    /// The run that this process last worked on, by its letter.
    static LAST: Mutex<Option<(Vec<u8>, Arc<RunMetadata>)>> = Mutex::new(None);
    let blobs = Arc::new(BlobStore::shared(folder.into()));
    let output = || {
        let (name, job, letter, slots): Task<Shard> = blobs.or_lose(postcard::from_bytes(task))?;
        let kind = kinds.into_iter().find(|kind| (kind.name)() == name);
        let kind = blobs.or_lose(kind.ok_or_else(|| format!("this worker cannot do {name}")))?;
        let key = blobs.or_lose(postcard::to_stdvec(&(folder.as_os_str(), &letter)))?;
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().is_none_or(|last| last.0 != key) {
            *last = Some((key, Arc::new(blobs.open(&letter)?)));
        }
        let common = last.as_ref()?.1.clone();
        drop(last);
        (kind.work)(&job, &slots, &common, &blobs)
    };
    let output = output();
    blobs.check().map(|()| output.unwrap_or_default())
}

/// The loaded nodes, and whoever works on them.
#[derive(Debug)]
pub struct Nodes {
    pub(crate) slots: Vec<Shard>,
    pub(crate) common: Arc<RunMetadata>,
    /// Where their letters are kept.
    pub blobs: Arc<BlobStore>,
    /// With `common` as a letter.
    pub(crate) cluster: Option<(Arc<dyn Cluster>, BlobRef)>,
}

impl Nodes {
    pub(crate) fn new(
        slots: Vec<Shard>,
        common: RunMetadata,
        blobs: Arc<BlobStore>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Self {
        let cluster = cluster.map(|cluster| (cluster, blobs.send(&common)));
        Self { slots, common: Arc::new(common), blobs, cluster }
    }

    /// The outputs of `jobs` from the cluster, if there is one to ask.
    fn abroad(&self, name: &str, jobs: &[(&[usize], BlobRef)]) -> Option<Vec<Vec<u8>>> {
        let (cluster, common) = self.cluster.as_ref()?;
        let task = |(positions, job): &(&[usize], BlobRef)| {
            let slots = positions.iter().map(|&at| &self.slots[at]).collect();
            let task: Task<&Shard> = (name.into(), job.clone(), common.clone(), slots);
            self.blobs.or_lose(postcard::to_stdvec(&task))
        };
        let tasks = jobs.iter().filter_map(task).collect();
        self.blobs.publish();
        cluster.work(tasks).unwrap_or_else(|loss| {
            self.blobs.lose(loss);
            Some(Vec::new())
        })
    }

    /// Does each job on the nodes at its positions, and gives `take` the outputs in order, each
    /// with the number of its job. Once work is lost, the rest are left out.
    pub fn each<'j, J: Job>(
        &self,
        jobs: &[(&[usize], &'j J)],
        mut take: impl FnMut(usize, J::Output),
    ) {
        let size = match (&self.cluster, J::IS_BULKY) {
            (Some(_), _) => CLUSTER_WAVE,
            (None, true) => rayon::current_num_threads(),
            (None, false) => THREAD_WAVE * rayon::current_num_threads(),
        };
        let mut last = None::<(&J, BlobRef)>;
        let mut letter = |job: &'j J| {
            last.take_if(|last| !std::ptr::eq(last.0, job));
            last.get_or_insert_with(|| (job, self.blobs.send(job))).1.clone()
        };
        for (wave, first) in jobs.chunks(size).zip((0..).step_by(size)) {
            let sent = wave.iter().filter(|_| self.cluster.is_some());
            let sent: Vec<_> = sent.map(|&(positions, job)| (positions, letter(job))).collect();
            if self.blobs.check().is_err() {
                return;
            }
            let outputs: Vec<_> = match self.abroad(type_name::<J>(), &sent) {
                Some(results) => (results.into_iter())
                    .map(|bytes| self.blobs.or_lose(postcard::from_bytes(&bytes)))
                    .collect(),
                None => in_parallel(wave.len(), &|at| {
                    let slots = wave[at].0.iter().map(|&at| &self.slots[at]);
                    run(wave[at].1, slots, &self.common, &self.blobs)
                }),
            };
            (first..).zip(outputs).for_each(|(at, out)| out.into_iter().for_each(|o| take(at, o)));
        }
    }

    /// Asks some nodes, given by their positions, each its own question.
    pub fn map_each<Q: MapTask>(
        &self,
        questions: impl IntoIterator<Item = (usize, Q)>,
        mut take: impl FnMut(usize, Q::Partial),
    ) {
        let all: Vec<_> = questions.into_iter().map(|(at, question)| ([at], question)).collect();
        let jobs: Vec<_> = all.iter().map(|(at, question)| (&at[..], question)).collect();
        self.each(&jobs, |job, answer| take(all[job].0[0], answer));
    }

    /// Gives `take` each node's answer, in order.
    pub fn map_in_order<Q: MapTask>(&self, question: &Q, take: impl FnMut(usize, Q::Partial)) {
        let positions = Vec::from_iter(0..self.slots.len());
        self.each(&positions.chunks(1).map(|at| (at, question)).collect::<Vec<_>>(), take);
    }

    /// Each node's answer, in order.
    pub fn map<Q: MapTask>(&self, question: &Q) -> Vec<Q::Partial> {
        let mut answers = Vec::with_capacity(self.slots.len());
        self.map_in_order(question, |_, answer| answers.push(answer));
        answers
    }

    /// Puts into the mailboxes what each node wrote.
    pub fn deliver<M: ShuffleMessage>(&self, outboxes: Vec<Vec<(usize, BlobRef)>>) {
        let mut inboxes = vec![Vec::new(); self.slots.len()];
        outboxes.into_iter().flatten().for_each(|(to, letter)| inboxes[to].push(letter));
        self.slots.iter().zip(inboxes).for_each(|(slot, letters)| slot.inbox.fill::<M>(letters));
    }

    /// A desk in this process for the node at `position`.
    pub fn context(&self, position: usize) -> NodeContext<'_> {
        NodeContext::new(&self.slots[position], &self.common, &self.blobs)
    }
}

/// `work` for each number below `count`. It is compiled once for each type of result only.
fn in_parallel<T: Send>(
    count: usize,
    work: &(dyn Fn(usize) -> Option<T> + Sync),
) -> Vec<Option<T>> {
    let results: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    for_each(count, &|at| {
        let result = work(at);
        *results[at].lock().unwrap_or_else(PoisonError::into_inner) = result;
    });
    results.into_iter().map(|cell| cell.into_inner().ok().flatten()).collect()
}

/// One loop for each thread, so that a thread which waits for its own node's work finds no other
/// node to start: that bounds how many are in memory.
fn for_each(count: usize, work: &(dyn Fn(usize) + Sync)) {
    let numbers = Mutex::new(0..count);
    let next = || numbers.lock().unwrap_or_else(PoisonError::into_inner).next();
    let loops = (0..count.min(rayon::current_num_threads())).into_par_iter().with_max_len(1);
    loops.for_each(|_| std::iter::from_fn(next).for_each(work));
}
