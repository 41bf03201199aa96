//! One life of the member, from `create` to the first failure: its steps, and its tasks.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

use bytes::Bytes;
use covey_directory::member::{self, Halt, Member, Settings};
use covey_directory::witness::{self, Action, Witness};
use covey_directory::{Batch, Code, Gateway, Store, StoreError};

use crate::codec::{Reader, Writer};
use crate::events::{Input, Output};
use crate::host::Hosted;
use crate::login::Password;
use crate::table::{Import, MEMBER, Table};
use crate::world::{State, World, derive};
use crate::{Failure, door, duties};

/// As on a node with the usual timing.
const TICK_MILLIS: u64 = 50;
const PATIENCE_TICKS: u64 = 100;

/// The machine of a relay on its own.
const ALONE: &str = "hosted";

const CLUSTER_KEY: &str = "own/cluster";
const CHARTER_KEY: &str = "own/charter";

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub(crate) struct Instance {
    world: Rc<World>,
    gateway: Rc<Gateway<Hosted>>,
    member: Member<Table>,
    /// The duties, and one for each request and watch. The host bounds the requests.
    tasks: Vec<Task>,
    tick_at: u64,
}

impl Instance {
    pub(crate) fn create(import: Import, mut request: Reader) -> Result<Self, Failure> {
        let entropy = request.blob()?[..].try_into().map_err(|_| Failure::abi("entropy has 32 bytes"))?;
        let password = Password::new(&request.blob()?);
        request.end()?;

        let table = Table::whole(import);
        let witness = Witness::open(table.get(CHARTER_KEY)?.as_deref(), derive(entropy, "witness"))?;
        let state = State::new(witness, derive(entropy, "state"));
        let world = Rc::new(World::new(own_cluster(table, entropy)?, password, table, state));
        let gateway = Rc::new(Gateway::new(Hosted(world.clone())));
        let tasks = vec![Box::pin(duties::run(gateway.clone())) as Task];
        Ok(Self { member: open_member(&world)?, world, gateway, tasks, tick_at: 0 })
    }

    /// Takes the inputs, and does all that can be done without the host.
    pub(crate) fn step(&mut self, mut request: Reader) -> Result<Writer, Failure> {
        let now = request.u64()?;
        let inputs: Vec<_> = request.list(|input| Ok((input.json()?, input.blob()?)))?;
        request.end()?;

        self.world.now.set(now);
        inputs.into_iter().for_each(|(input, blob)| self.take(input, blob));
        // However late it is, it counts as one tick. A clock that was set back must not stop them.
        if now >= self.tick_at || now + TICK_MILLIS < self.tick_at {
            self.tick_at = now + TICK_MILLIS;
            self.world.state().inputs.push(member::Input::Tick);
        }
        loop {
            self.follow_witness()?;
            self.turn()?;
            self.follow_witness()?;
            self.poll();
            if !self.world.is_stirred.take() && self.world.state().inputs.is_empty() {
                break;
            }
        }
        if !self.member.is_resting() {
            self.world.wake_by(self.tick_at);
        }
        let outputs = std::mem::take(&mut self.world.state().outputs);
        let wake_at = self.world.wake_at.get().unwrap_or_default();
        Ok(Writer::default().u64(wake_at).list(outputs, |to, (output, blob)| to.json(&output).blob(blob)))
    }

    fn take(&mut self, input: Input, blob: Bytes) {
        let state = &mut *self.world.state();
        match input {
            Input::Request(request) => self.tasks.push(Box::pin(door::serve(self.gateway.clone(), request))),
            Input::Message { id, text } => match state.watches.get_mut(&id) {
                Some(seat) => seat.hear(&blob),
                None if text && blob == witness::PING && state.witness.is_proved(id) => {
                    state.outputs.push((Output::Send { id, text }, witness::PONG.into()));
                }
                None => state.witness.hear(id, &blob),
            },
            Input::Closed { id } => match state.watches.get_mut(&id) {
                Some(seat) => seat.is_closed = true,
                None => state.witness.disconnect(id),
            },
            Input::Done { ticket, result } => {
                state.results.entry(ticket).and_modify(|awaited| *awaited = Some(Ok((result, blob))));
            }
            Input::Failed { ticket, cause } => {
                state.results.entry(ticket).and_modify(|awaited| *awaited = Some(Err(cause)));
            }
            Input::Alarm => state.has_duties = true,
        }
    }

    fn poll(&mut self) {
        let (mut context, before) = (Context::from_waker(Waker::noop()), self.tasks.len());
        self.world.wake_at.set(None);
        self.tasks.retain_mut(|task| task.as_mut().poll(&mut context).is_pending());
        if self.tasks.len() < before {
            self.world.is_stirred.set(true);
        }
    }

    fn turn(&mut self) -> Result<(), Failure> {
        let inputs = std::mem::take(&mut self.world.state().inputs);
        if inputs.is_empty() {
            return Ok(());
        }
        let outcome = self.member.turn(self.world.now(), inputs, &mut |outputs| {
            let mut state = self.world.state();
            for output in outputs {
                match output {
                    member::Output::Mail(host, envelope) => state.witness.post(&host, *envelope),
                    member::Output::Reply(ticket, reply) => {
                        state.replies.entry(ticket).and_modify(|awaited| *awaited = Some(*reply));
                    }
                    member::Output::Changed(identity, version) => {
                        state.watches.values_mut().for_each(|seat| seat.note(identity, version));
                    }
                }
            }
        });
        match outcome {
            Ok(()) => self.world.state().is_empty = self.member.status().is_empty,
            // Only a witness meets other members, and they have what it forgets.
            Err(Halt::StartOver(_)) => self.start_over(Batch::default())?,
            Err(Halt::Fault(fault)) => return Err(fault.into()),
        }
        Ok(())
    }

    fn follow_witness(&mut self) -> Result<(), Failure> {
        let (actions, mut kept) = (self.world.state().witness.take_actions(), Batch::default());
        for action in actions {
            match action {
                Action::Keep(charter) => drop(kept.writes.insert(CHARTER_KEY.to_owned(), Some(charter))),
                Action::StartOver => self.start_over(std::mem::take(&mut kept))?,
                Action::Feed(input) => self.world.state().inputs.push(input),
                Action::Send(id, message) => {
                    self.world.state().outputs.push((Output::Send { id, text: false }, message.into()));
                }
                Action::Widen(id) => {
                    self.world.state().emit(Output::Widen { id, limit: witness::MESSAGE_BYTES })
                }
                Action::Close(id) => {
                    self.world.state().emit(Output::Close { id, code: 1000, reason: String::new() });
                }
            }
        }
        if !kept.writes.is_empty() {
            { self.world.table }.commit(&kept)?;
        }
        Ok(())
    }

    /// Empties the member's store in one transaction with `batch`, and opens a new member.
    fn start_over(&mut self, mut batch: Batch) -> Result<(), Failure> {
        batch.cleared.push((MEMBER.0.to_owned(), MEMBER.1.to_owned()));
        { self.world.table }.commit(&batch)?;
        for awaited in self.world.state().replies.values_mut() {
            awaited.get_or_insert_with(|| Err(Code::Unavailable.into()));
        }
        self.member = open_member(&self.world)?;
        Ok(())
    }
}

fn own_cluster(table: Table, entropy: [u8; 32]) -> Result<String, StoreError> {
    if let Some(id) = table.get(CLUSTER_KEY)? {
        return Ok(hex::encode(id));
    }
    let id = &derive(entropy, "cluster")[..16];
    table.put(CLUSTER_KEY, id.to_vec())?;
    Ok(hex::encode(id))
}

fn open_member(world: &World) -> Result<Member<Table>, Failure> {
    let mut state = world.state();
    let entropy = state.draw();
    let (cluster, host) = state.witness.cluster().map_or((&*world.cluster, ALONE), |it| (it, witness::HOST));
    let member =
        Member::open(world.table.of_member(), Settings::new(cluster, host, entropy, PATIENCE_TICKS))?;
    state.keys = [member.effects(), member.anchor()];
    state.is_empty = member.status().is_empty;
    state.inputs = vec![state.witness.company()];
    Ok(member)
}
