//! Random days in the life of two estates. Nothing is lost that a plan did not name, and the last plan is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};

use fencecheck_api::Object;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::process::Signal;

use crate::estate_replaces::create_owned;
use crate::support::*;

const ESTATES: [&str; 2] = ["app", "net"];
const SLOTS: usize = 6;

#[derive(Clone, Debug)]
enum Deed {
    Edit,
    RemoveFile,
    FailRender,
    Rename,
    Move,
    /// The file moves, and nobody runs `live-mv`.
    MoveFileOnly,
    Release,
    EditByHand,
    DeleteByHand,
    CreateUnlabelled,
    /// Someone hangs two levels of dependents under the slot's first object, and may have the last one kept.
    Own(bool),
    /// A quota allows this many more ConfigMaps than there are, or there is none.
    Quota(Option<isize>),
    Replace,
    Apply,
    /// After this many writes.
    KillApply(usize),
}

fn deeds() -> impl Strategy<Value = Vec<(Deed, usize, usize)>> {
    let deed = prop_oneof![
        10 => Just(Deed::Edit),
        4 => Just(Deed::RemoveFile),
        1 => Just(Deed::FailRender),
        1 => Just(Deed::Rename),
        4 => Just(Deed::Move),
        1 => Just(Deed::MoveFileOnly),
        2 => Just(Deed::Release),
        2 => Just(Deed::EditByHand),
        1 => Just(Deed::DeleteByHand),
        1 => Just(Deed::CreateUnlabelled),
        4 => any::<bool>().prop_map(Deed::Own),
        4 => proptest::option::weighted(0.7, -1..1isize).prop_map(Deed::Quota),
        2 => Just(Deed::Replace),
        5 => Just(Deed::Apply),
        3 => (0..3usize).prop_map(Deed::KillApply),
    ];
    proptest::collection::vec((deed, 0..ESTATES.len(), 0..SLOTS), 160)
}

/// The one file that declares the two objects of a slot.
#[derive(Clone)]
struct Block {
    estate: &'static str,
    name: String,
    value: String,
    is_empty: bool,
}

impl Block {
    fn path(&self) -> String {
        format!("{}/{}.yaml", self.estate, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Live {
    uid: String,
    estate: Option<String>,
    value: String,
}

struct World {
    server: Server,
    blocks: BTreeMap<usize, Block>,
    /// What has come to pass, so that a sequence in which nothing happens fails.
    seen: BTreeSet<&'static str>,
}

fn names(slot: usize) -> [String; 2] {
    [format!("s{slot}a"), format!("s{slot}b")]
}

impl World {
    fn live(&self) -> BTreeMap<String, Live> {
        let read = |it: &serde_json::Value| {
            let (uid, value) = (it.uid().into(), it.text("/data/key").into());
            (it.name().into(), Live { uid, estate: it.label("tofu-estate").map(String::from), value })
        };
        self.server.get("cm").list("/items").iter().map(read).collect()
    }

    fn is_idle(&self) -> bool {
        let metrics = self.server.kubectl("get --raw /metrics");
        let executing = metrics
            .lines()
            .filter(|it| it.starts_with(r#"apiserver_flowcontrol_current_executing_requests{flow_schema="exempt""#));
        // The request for the metrics is one.
        executing.into_iter().all(|it| it.ends_with(" 1"))
    }

    fn put(&mut self, slot: usize, block: Option<Block>) {
        self.blocks.remove(&slot).inspect(|old| self.server.remove(&old.path()));
        if let Some(block) = block {
            let text = names(slot).map(|name| config_map(&name, "").replace("value", &block.value)).concat();
            self.server.write(&block.path(), if block.is_empty { "" } else { &text });
            self.blocks.insert(slot, block);
        }
    }

    fn declared_by(&self, estate: &str, name: &str) -> Option<&Block> {
        let declares =
            |(slot, block): &(&usize, &Block)| block.estate == estate && names(**slot).contains(&name.into());
        self.blocks.iter().find(declares).map(|(_, block)| block)
    }

    /// The dependents, each with whether it is kept.
    fn dependents(&self) -> BTreeMap<String, bool> {
        let all = self.server.get("sa");
        let owned = all.list("/items").iter().filter(|it| it.is_owned());
        owned.map(|it| (it.name().into(), it["metadata"]["annotations"].is_object())).collect()
    }

    /// Waits until the garbage collector and the quota's controller have caught up.
    fn await_controllers(&self) {
        wait_until("the controllers to catch up", || {
            let all = self.server.get("cm,sa,quota");
            let items = || all.list("/items").iter();
            let maps = items().filter(|it| it.kind() == "ConfigMap").count().to_string();
            let has_owner =
                |it: &serde_json::Value| items().any(|owner| owner.uid() == it.text("/metadata/ownerReferences/0/uid"));
            // A create that was killed stays charged until the quota's next full count, which is minutes away.
            if items().any(|it| it["status"]["used"]["configmaps"].as_str().is_some_and(|used| used != maps)) {
                let status = serde_json::json!({"status": {"used": {"configmaps": maps}}});
                self.server.run(&format!("kubectl patch quota q --subresource=status --type=merge -p '{status}'"));
            }
            items().all(|it| {
                (!it.is_owned() || has_owner(it))
                    && (it.kind() != "ResourceQuota" || it["status"]["used"]["configmaps"] == maps)
            })
        });
    }

    fn apply(&mut self, estate: &str, flags: &str, kill_after: Option<usize>) {
        self.await_controllers();
        let (before, dependents) = (self.live(), self.dependents());
        let mut child = self.server.start(&format!("estate apply -auto-approve -chdir={estate} {flags}"));
        let mut printed = String::new();
        for line in BufReader::new(child.stdout.take().unwrap()).lines() {
            printed += &(line.unwrap() + "\n");
            if printed
                .split_once("Plan:")
                .is_some_and(|(_, after)| Some(after.matches("default/").count()) == kill_after)
            {
                signal(child.id(), Signal::KILL);
            }
        }
        let Ran { code, stderr, .. } = Ran::of(child);
        self.seen.extend(["has no room", "kept by its annotation"].into_iter().filter(|words| stderr.contains(words)));
        self.seen.extend([(code == -1).then_some("killed"), (code == 1).then_some("stopped")].into_iter().flatten());
        wait_until("the killed apply's last writes to end", || code != -1 || self.is_idle());
        self.await_controllers();
        let (after, left) = (self.live(), self.dependents());
        for (name, is_kept) in dependents.into_iter().filter(|(name, _)| !left.contains_key(name)) {
            assert!(
                !is_kept && printed.contains(&format!("with it goes serviceaccount default/{name}\n")),
                "{name}:\n{printed}"
            );
            self.seen.insert("taken along");
        }
        for (name, was) in before {
            if was.estate.as_deref() != Some(estate) {
                assert_eq!(after.get(&name), Some(&was), "{name}");
            } else if printed.contains(&format!("replace configmap default/{name} ")) {
                assert!(after.contains_key(&name), "{name} was not created again:\n{printed}{stderr}");
                self.seen.extend((after[&name].uid != was.uid).then_some("replaced"));
            } else if after.get(&name).is_none_or(|now| now.uid != was.uid) {
                assert!(printed.contains(&format!("- destroy configmap default/{name}\n")), "{name}:\n{printed}");
                assert!(self.declared_by(estate, &name).is_none(), "{name} has a file");
                self.seen.insert("destroyed");
            }
        }
    }

    fn act(&mut self, number: usize, deed: &Deed, estate: &'static str, slot: usize) {
        let (block, [name, _]) = (self.blocks.get(&slot).cloned(), names(slot));
        let (value, renamed) = (format!("v{number}"), format!("b{number}"));
        match (deed, block) {
            (Deed::Edit, Some(block)) => self.put(slot, Some(Block { value, is_empty: false, ..block })),
            (Deed::Edit, None) => self.put(slot, Some(Block { estate, name: renamed, value, is_empty: false })),
            (Deed::RemoveFile, _) => self.put(slot, None),
            (Deed::FailRender, Some(block)) => self.put(slot, Some(Block { is_empty: true, ..block })),
            (Deed::Rename, Some(block)) => self.put(slot, Some(Block { name: renamed, ..block })),
            (Deed::MoveFileOnly, Some(block)) => self.put(slot, Some(Block { estate, ..block })),
            (Deed::Move, Some(block)) => {
                let command = format!("estate live-mv -chdir={estate} -from-estate={} {}", block.estate, block.name);
                self.put(slot, Some(Block { estate, ..block }));
                self.relabel(&command, "moved");
            }
            (Deed::Release, Some(block)) => {
                self.relabel(&format!("estate release -chdir={} {}", block.estate, block.name), "released");
                self.put(slot, None);
            }
            (Deed::EditByHand, _) => {
                drop(self.server.run(&format!(r#"kubectl patch cm/{name} -p '{{"data":{{"key":"hand"}}}}'"#)))
            }
            (Deed::DeleteByHand, _) => drop(self.server.run(&format!("kubectl delete cm/{name}"))),
            (Deed::CreateUnlabelled, _) => {
                drop(self.server.run(&format!("kubectl create cm {name} --from-literal=key=theirs")))
            }
            (Deed::Own(is_kept), _) if self.server.has(&format!("cm/{name}")) => {
                create_owned(&self.server, ["v1", "ServiceAccount", &format!("child-{number}")], &format!("cm/{name}"));
                create_owned(
                    &self.server,
                    ["v1", "ServiceAccount", &format!("leaf-{number}")],
                    &format!("sa/child-{number}"),
                );
                is_kept.then(|| {
                    self.server.kubectl(&format!("annotate sa/leaf-{number} choudoufu.intentius.io/keep=true"))
                });
            }
            (Deed::Quota(room), _) => {
                self.server.kubectl("delete quota --all");
                let most = room.map(|room| self.live().len().saturating_add_signed(room));
                most.map(|most| self.server.kubectl(&format!("create quota q --hard=configmaps={most}")));
            }
            (Deed::Replace, Some(block)) => self.apply(block.estate, &format!("-replace=cm/{name}"), None),
            (Deed::Apply, _) => self.apply(estate, "", None),
            (Deed::KillApply(writes), _) => self.apply(estate, "", Some(*writes)),
            _ => {}
        }
    }

    fn relabel(&mut self, command: &str, outcome: &'static str) {
        let contents = |world: &Self| world.live().into_values().map(|it| (it.uid, it.value)).collect::<Vec<_>>();
        let before = contents(self);
        self.seen.extend(self.server.run(command).stdout.contains(&format!(": {outcome}")).then_some(outcome));
        assert_eq!(contents(self), before, "{command}");
    }

    /// Does what the errors advise: renders again, relabels what belongs elsewhere, and adopts the rest.
    fn recover(&mut self) {
        self.server.kubectl("delete quota --all");
        self.server.kubectl("annotate sa --all choudoufu.intentius.io/keep-");
        for (slot, block) in self.blocks.clone() {
            self.put(slot, Some(Block { is_empty: false, ..block.clone() }));
        }
        for (name, live) in self.live() {
            let owner = ESTATES.into_iter().find(|estate| self.declared_by(estate, &name).is_some());
            if let Some((owner, _)) = owner.zip(live.estate).filter(|(owner, other)| owner != other) {
                self.server.kubectl(&format!("label cm/{name} tofu-estate={owner} --overwrite"));
            }
        }
        for estate in ESTATES {
            self.server.run(&format!("estate apply -auto-approve -adopt -chdir={estate}")).exits(0);
        }
    }
}

#[test]
fn nothing_is_lost_that_a_plan_did_not_name_and_the_last_plan_is_empty() {
    let mut world = World { server: Server::new(), blocks: BTreeMap::new(), seen: BTreeSet::new() };
    for estate in ESTATES {
        world.server.write(&format!("{estate}/estate.yaml"), format!("estate: {estate}"));
    }
    world.server.apply(&config_map("bystander", ""));
    let deeds = deeds().new_tree(&mut TestRunner::deterministic()).unwrap().current();
    for (number, (deed, estate, slot)) in deeds.iter().enumerate() {
        println!("{number}: {deed:?} {} {slot}", ESTATES[*estate]);
        world.act(number, deed, ESTATES[*estate], *slot);
        // By chance alone, a replace would seldom meet either.
        if matches!(deed, Deed::Own(_) | Deed::Quota(_)) {
            world.act(number, &Deed::Replace, ESTATES[*estate], *slot);
        }
        if number % 20 == 19 {
            world.recover();
            let live = world.live();
            for (slot, block) in &world.blocks {
                names(*slot).iter().for_each(|name| assert_eq!(live[name].value, block.value));
            }
            for estate in ESTATES {
                world.server.run(&format!("estate plan -detailed-exitcode -chdir={estate}")).exits(0);
            }
        }
    }
    let of_deletes = ["destroyed", "replaced", "taken along", "kept by its annotation", "has no room"];
    assert_eq!(world.seen, ["killed", "moved", "released", "stopped"].into_iter().chain(of_deletes).collect());
    assert!(world.server.has("cm/bystander"));
}
