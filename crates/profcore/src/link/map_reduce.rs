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

use super::node_context::Slot;
use super::{Common, Desk, Mail};
use crate::model::{Error, Loss};
use crate::storage::{Letter, Post};

/// How many answers exist at once, for each of our threads and on a cluster.
const THREAD_WAVE: usize = 32;
const CLUSTER_WAVE: usize = 2048;

/// Work on any number of nodes. Most is a [`Question`].
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it gives.
    type Output: Serialize + DeserializeOwned + Send;

    /// Whether it needs the nodes' event graphs.
    const NEEDS_EVENTS: bool = false;

    /// Whether its output is so large that a thread should hold only one.
    const IS_BULKY: bool = false;

    /// Does it.
    fn run(&self, desks: &[Desk], post: &Post) -> Option<Self::Output>;
}

/// What one node can answer alone, from its records and its mail.
pub trait Question: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What a node says. It should be small, however long the node's log.
    type Answer: Serialize + DeserializeOwned + Send;

    /// Whether it needs the node's event graph.
    const NEEDS_EVENTS: bool = false;

    /// Whether an answer is so large that a thread should hold only one.
    const IS_BULKY: bool = false;

    /// Answers it.
    fn answer(&self, desk: &Desk) -> Self::Answer;
}

impl<Q: Question> Job for Q {
    type Output = Q::Answer;
    const NEEDS_EVENTS: bool = <Q as Question>::NEEDS_EVENTS;
    const IS_BULKY: bool = <Q as Question>::IS_BULKY;

    fn run(&self, desks: &[Desk], _: &Post) -> Option<Q::Answer> {
        desks.first().map(|desk| self.answer(desk))
    }
}

/// Two questions at once, so that a parked node is fetched and joined only once.
impl<A: Question, B: Question> Question for (A, B) {
    type Answer = (A::Answer, B::Answer);

    fn answer(&self, desk: &Desk) -> Self::Answer {
        desk.run().program();
        rayon::join(|| self.0.answer(desk), || self.1.answer(desk))
    }
}

/// The same, one after the other, for when the second needs figures that the first measures.
#[derive(Serialize, Deserialize)]
pub struct InTurn<A, B>(pub (A, B));

impl<A: Question, B: Question> Question for InTurn<A, B> {
    type Answer = (A::Answer, B::Answer);

    fn answer(&self, desk: &Desk) -> Self::Answer {
        (self.0.0.answer(desk), self.0.1.answer(desk))
    }
}

/// Mail that every node writes unasked.
pub trait Circular: Mail {
    /// Whether it needs the node's event graph.
    const NEEDS_EVENTS: bool = false;

    /// What a node has for others, each with the receiver's position.
    fn write(desk: &Desk) -> impl IntoIterator<Item = (usize, Self)>;
}

/// The question that has a node write its mail of one type.
#[derive(Serialize, Deserialize)]
pub struct Outbox<M>(PhantomData<fn() -> M>);

impl<M> Default for Outbox<M> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<M: Circular> Question for Outbox<M> {
    type Answer = Vec<(usize, Letter)>;
    const NEEDS_EVENTS: bool = M::NEEDS_EVENTS;

    fn answer(&self, desk: &Desk) -> Self::Answer {
        M::write(desk).into_iter().map(|(to, mail)| (to, desk.post.send(&mail))).collect()
    }
}

/// Other machines, which call [`work`] for us.
pub trait Cluster: Debug + Send + Sync {
    /// The result of each task, in order; none if the cluster has been closed.
    fn work(&self, tasks: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>, Loss>;
}

/// A job on its way to a worker: its type, itself, the run's [`Common`] and its nodes.
type Task<S> = (String, Letter, Letter, Vec<S>);

/// A type of job, as a worker looks it up.
#[derive(Clone, Copy)]
pub struct JobKind {
    name: fn() -> &'static str,
    work: Work,
}

/// Does the job in a letter on some nodes, and gives its output as bytes.
type Work = fn(&Letter, &[Slot], &Arc<Common>, &Arc<Post>) -> Option<Vec<u8>>;

impl JobKind {
    /// That of `J`.
    pub const fn of<J: Job>() -> Self {
        Self {
            name: type_name::<J>,
            work: |job, slots, common, post| {
                let output = run(&post.open::<J>(job)?, slots.iter(), common, post)?;
                post.or_lose(postcard::to_stdvec(&output))
            },
        }
    }
}

fn run<'a, J: Job>(
    job: &J,
    slots: impl Iterator<Item = &'a Slot>,
    common: &'a Arc<Common>,
    post: &'a Arc<Post>,
) -> Option<J::Output> {
    let desk = |slot| {
        let mut desk = Desk::new(slot, common, post);
        desk.with_events = J::NEEDS_EVENTS;
        desk
    };
    job.run(&slots.map(desk).collect::<Vec<_>>(), post)
}

/// Does one of a cluster's tasks. It changes nothing that exists, so it can be done again.
pub fn work(
    kinds: impl IntoIterator<Item = JobKind>,
    folder: &Path,
    task: &[u8],
) -> Result<Vec<u8>, Error> {
    /// The run that this process last worked on, by its letter.
    static LAST: Mutex<Option<(Vec<u8>, Arc<Common>)>> = Mutex::new(None);
    let post = Arc::new(Post::shared(folder.into()));
    let output = || {
        let (name, job, letter, slots): Task<Slot> = post.or_lose(postcard::from_bytes(task))?;
        let kind = kinds.into_iter().find(|kind| (kind.name)() == name);
        let kind = post.or_lose(kind.ok_or_else(|| format!("this worker cannot do {name}")))?;
        let key = post.or_lose(postcard::to_stdvec(&(folder.as_os_str(), &letter)))?;
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ref().is_none_or(|last| last.0 != key) {
            *last = Some((key, Arc::new(post.open(&letter)?)));
        }
        let common = last.as_ref()?.1.clone();
        drop(last);
        (kind.work)(&job, &slots, &common, &post)
    };
    let output = output();
    post.check().map(|()| output.unwrap_or_default())
}

/// The loaded nodes, and whoever works on them.
#[derive(Debug)]
pub struct Nodes {
    pub(crate) slots: Vec<Slot>,
    pub(crate) common: Arc<Common>,
    /// Where their letters are kept.
    pub post: Arc<Post>,
    /// With `common` as a letter.
    pub(crate) cluster: Option<(Arc<dyn Cluster>, Letter)>,
}

impl Nodes {
    pub(crate) fn new(
        slots: Vec<Slot>,
        common: Common,
        post: Arc<Post>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Self {
        let cluster = cluster.map(|cluster| (cluster, post.send(&common)));
        Self { slots, common: Arc::new(common), post, cluster }
    }

    /// The outputs of `jobs` from the cluster, if there is one to ask.
    fn abroad(&self, name: &str, jobs: &[(&[usize], Letter)]) -> Option<Vec<Vec<u8>>> {
        let (cluster, common) = self.cluster.as_ref()?;
        let task = |(positions, job): &(&[usize], Letter)| {
            let slots = positions.iter().map(|&at| &self.slots[at]).collect();
            let task: Task<&Slot> = (name.into(), job.clone(), common.clone(), slots);
            self.post.or_lose(postcard::to_stdvec(&task))
        };
        let tasks = jobs.iter().filter_map(task).collect();
        self.post.publish();
        cluster.work(tasks).unwrap_or_else(|loss| {
            self.post.lose(loss);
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
        let mut last = None::<(&J, Letter)>;
        let mut letter = |job: &'j J| {
            last.take_if(|last| !std::ptr::eq(last.0, job));
            last.get_or_insert_with(|| (job, self.post.send(job))).1.clone()
        };
        for (wave, first) in jobs.chunks(size).zip((0..).step_by(size)) {
            let sent = wave.iter().filter(|_| self.cluster.is_some());
            let sent: Vec<_> = sent.map(|&(positions, job)| (positions, letter(job))).collect();
            if self.post.check().is_err() {
                return;
            }
            let outputs: Vec<_> = match self.abroad(type_name::<J>(), &sent) {
                Some(results) => (results.into_iter())
                    .map(|bytes| self.post.or_lose(postcard::from_bytes(&bytes)))
                    .collect(),
                None => in_parallel(wave.len(), &|at| {
                    let slots = wave[at].0.iter().map(|&at| &self.slots[at]);
                    run(wave[at].1, slots, &self.common, &self.post)
                }),
            };
            (first..).zip(outputs).for_each(|(at, out)| out.into_iter().for_each(|o| take(at, o)));
        }
    }

    /// Asks some nodes, given by their positions, each its own question.
    pub fn ask_each<Q: Question>(
        &self,
        questions: impl IntoIterator<Item = (usize, Q)>,
        mut take: impl FnMut(usize, Q::Answer),
    ) {
        let all: Vec<_> = questions.into_iter().map(|(at, question)| ([at], question)).collect();
        let jobs: Vec<_> = all.iter().map(|(at, question)| (&at[..], question)).collect();
        self.each(&jobs, |job, answer| take(all[job].0[0], answer));
    }

    /// Gives `take` each node's answer, in order.
    pub fn ask_in_turn<Q: Question>(&self, question: &Q, take: impl FnMut(usize, Q::Answer)) {
        let positions = Vec::from_iter(0..self.slots.len());
        self.each(&positions.chunks(1).map(|at| (at, question)).collect::<Vec<_>>(), take);
    }

    /// Each node's answer, in order.
    pub fn ask<Q: Question>(&self, question: &Q) -> Vec<Q::Answer> {
        let mut answers = Vec::with_capacity(self.slots.len());
        self.ask_in_turn(question, |_, answer| answers.push(answer));
        answers
    }

    /// Puts into the mailboxes what each node wrote.
    pub fn deliver<M: Mail>(&self, outboxes: Vec<Vec<(usize, Letter)>>) {
        let mut inboxes = vec![Vec::new(); self.slots.len()];
        outboxes.into_iter().flatten().for_each(|(to, letter)| inboxes[to].push(letter));
        self.slots.iter().zip(inboxes).for_each(|(slot, letters)| slot.mailbox.fill::<M>(letters));
    }

    /// A desk in this process for the node at `position`.
    pub fn desk(&self, position: usize) -> Desk<'_> {
        Desk::new(&self.slots[position], &self.common, &self.post)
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
