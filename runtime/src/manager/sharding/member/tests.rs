//! Members against a model of the API server, with joins, departures, crashes, pauses, and requests
//! that are slow, fail, lose their reply or land late.

use fastrand::Rng;

use super::*;
use crate::controller::BUCKETS;

const LEASE: Duration = Duration::from_secs(15);
const RENEW: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Server {
    leases: BTreeMap<String, Entry>,
    revision: u64,
}

impl Server {
    fn version_of(&self, name: &str) -> Option<String> {
        self.leases.get(name)?.resource_version.clone()
    }

    fn write(&mut self, mut entry: Entry) -> bool {
        if self.version_of(&entry.name) != entry.resource_version {
            return false;
        }
        self.revision += 1;
        entry.resource_version = Some(self.revision.to_string());
        self.leases.insert(entry.name.clone(), entry);
        true
    }
}

/// A reply on its way.
enum Reply {
    Wrote(Record, Instant),
    Listed(Vec<Entry>),
    Got(Option<Entry>),
    Revoked,
    Failed,
}

struct Replica {
    member: Member,
    /// It does nothing before then, but its buckets count as in use.
    busy_until: Instant,
    reply: Option<Reply>,
    is_leaving: bool,
}

struct World {
    dice: Rng,
    now: Instant,
    has_faults: bool,
    server: Server,
    replicas: Vec<Replica>,
    /// Writes that have failed for their sender, and reach the server at this time.
    late: Vec<(Instant, Entry)>,
}

impl World {
    fn happens(&mut self, one_in: u32) -> bool {
        self.has_faults && self.dice.u32(..one_in) == 0
    }

    fn join(&mut self, layout: &str) {
        let name = format!("{:016x}", self.dice.u64(..));
        self.replicas.push(Replica {
            member: Member::new(name, layout.to_owned(), RENEW, RETRY, self.now),
            busy_until: self.now,
            reply: None,
            is_leaving: false,
        });
    }

    fn tick(&mut self) {
        self.now += TICK;
        let now = self.now;
        for (_, entry) in self.late.extract_if(.., |(due, _)| *due <= now) {
            self.server.write(entry);
        }
        if self.replicas.len() < 5 && self.happens(60) {
            let layout = if self.happens(8) { "other" } else { "usual" };
            self.join(layout);
        }
        let mut replicas = take(&mut self.replicas);
        self.dice.shuffle(&mut replicas);
        replicas.retain_mut(|replica| self.run(replica));
        self.replicas = replicas;
    }

    /// Returns whether the replica lives on.
    fn run(&mut self, replica: &mut Replica) -> bool {
        if self.happens(600) {
            return false;
        }
        if self.happens(400) {
            replica.busy_until = self.now + TICK * self.dice.u32(..250);
        }
        replica.is_leaving |= self.happens(600);
        if self.now < replica.busy_until {
            return true;
        }
        let member = &mut replica.member;
        match replica.reply.take() {
            Some(Reply::Wrote(record, began)) => member.wrote(record, began, self.now),
            Some(Reply::Listed(entries)) => {
                member.listed(entries, self.now);
            }
            Some(Reply::Got(entry)) => member.got(entry, self.now),
            Some(Reply::Revoked) => member.revoked(),
            Some(Reply::Failed) => member.failed(self.now),
            None => {}
        }
        member.ask_for(!replica.is_leaving, Buckets::new(), self.now);
        let mut drained = member.surplus();
        drained.retain(|_| !self.happens(10));
        if !drained.is_empty() {
            member.release(&drained);
        }
        if replica.is_leaving && member.held.range(..BUCKETS).next().is_none() {
            if let Some(entry) = self.server.leases.get(&member.name) {
                self.server.write(entry.clone().released());
            }
            return false;
        }

        let mut reply = match member.next(self.now) {
            Step::Lost => return false,
            Step::SleepUntil(_) => return true,
            Step::List => Reply::Listed(self.server.leases.values().cloned().collect()),
            Step::Get(name) => Reply::Got(self.server.leases.get(&name).cloned()),
            Step::Write(record) => {
                let found = self.server.leases.get(&member.name);
                if found.map_or(member.deadline.is_some(), |found| found.holder.is_none()) {
                    return false;
                }
                let entry = Entry {
                    name: member.name.clone(),
                    uid: None,
                    resource_version: self.server.version_of(&member.name),
                    holder: Some(member.name.clone()),
                    duration: LEASE,
                    record: record.clone(),
                };
                self.send(entry, Reply::Wrote(record, self.now))
            }
            Step::Revoke(entry) => self.send(entry, Reply::Revoked),
            Step::Delete(entry) => {
                if self.server.version_of(&entry.name) == entry.resource_version {
                    self.server.leases.remove(&entry.name);
                }
                return true;
            }
        };
        if self.happens(15) {
            reply = Reply::Failed;
        }
        if self.happens(10) {
            replica.busy_until = self.now + TICK * self.dice.u32(..30);
        }
        replica.reply = Some(reply);
        true
    }

    fn send(&mut self, entry: Entry, success: Reply) -> Reply {
        if self.happens(15) {
            self.late
                .push((self.now + TICK * self.dice.u32(..300), entry));
            Reply::Failed
        } else if self.server.write(entry) {
            success
        } else {
            Reply::Failed
        }
    }

    fn at_work(&self) -> Vec<&Member> {
        let members = self.replicas.iter().map(|replica| &replica.member);
        members
            .filter(|member| member.deadline > Some(self.now) && !member.held.is_empty())
            .collect()
    }

    fn check_exclusive(&self, seed: u64) {
        let members = self.at_work();
        for (index, one) in members.iter().enumerate() {
            for other in &members[..index] {
                assert_eq!(one.record.layout, other.record.layout, "seed {seed}");
                assert!(one.held.is_disjoint(&other.held), "seed {seed}");
            }
        }
    }
}

#[test]
fn no_bucket_is_ever_with_two_and_all_are_shared_evenly_once_the_faults_end() {
    let seeds = std::env::var("TRIMTAB_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut world = World {
            dice: Rng::with_seed(seed),
            now: Instant::now(),
            has_faults: true,
            server: Server::default(),
            replicas: Vec::new(),
            late: Vec::new(),
        };
        for tick in 0..1_700 {
            if tick == 900 {
                world.has_faults = false;
                world.join("usual");
            }
            world.tick();
            world.check_exclusive(seed);
        }

        let members = world.at_work();
        let layout = &members[0].record.layout;
        let has_layout = |replica: &&Replica| replica.member.record.layout == *layout;
        assert_eq!(
            members.len(),
            world.replicas.iter().filter(has_layout).count(),
            "seed {seed}"
        );
        let held: usize = members.iter().map(|member| member.held.len()).sum();
        assert_eq!(held, 257, "seed {seed}");
        for member in &members {
            let share = member.held.range(..BUCKETS).count();
            assert!(share.abs_diff(256 / members.len()) <= 1, "seed {seed}");
        }
        assert_eq!(
            world.server.leases.len(),
            world.replicas.len(),
            "seed {seed}"
        );
    }
}
