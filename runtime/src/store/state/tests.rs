use super::*;
use crate::store::{Codec, Index, Store, View};

struct Tagged(u8, Vec<u32>);

impl Object for Tagged {
    type Key = u8;

    fn key(&self) -> u8 {
        self.0
    }
}

static TAGS: Index<Tagged, u32> = Index::new("tags", |object| object.1.clone());

#[test]
fn churning_index_values_leave_nothing_behind() {
    let store = Store::new(1, Codec::decoded());
    let staged_before_the_index =
        store.prepare(&9, Revision::new(None, "1"), 0, Tagged(9, vec![7]).into());
    assert!(store.list(&Query::all().index(&TAGS, 7u32)).is_empty());
    store.write().put(9, staged_before_the_index, &mut drop);
    assert_eq!(store.list(&Query::all().index(&TAGS, 7u32)).len(), 1);

    for round in 0..1000 {
        let entry = store.prepare(
            &9,
            Revision::new(None, "2"),
            0,
            Tagged(9, (round..round + round % 4).collect()).into(),
        );
        store.write().put(9, entry, &mut drop);
        assert_eq!(store.read().postings.len(), round as usize % 4);
    }
    store.write().remove(&9, None, false, &mut drop);
    assert_eq!(store.read().postings.len(), 0);
}

fn put(store: &Store<Tagged>, id: u8, tags: &[u32]) {
    let entry = store.prepare(
        &id,
        Revision::new(None, "1"),
        0,
        Tagged(id, tags.to_vec()).into(),
    );
    store.write().put(id, entry, &mut drop);
}

#[test]
fn only_objects_that_meet_every_indexed_condition_are_decoded() {
    let store = Store::new(1, Codec::decoded());
    for id in 0..100 {
        put(&store, id, &[1000, 2000 + u32::from(id % 2), id.into()]);
    }
    for (tags, count) in [
        ([1000u32, 7], 1),
        ([7, 1000], 1),
        ([1000, 2001], 50),
        ([2000, 7], 0),
        ([7, 7], 1),
    ] {
        let query = Query::all().index(&TAGS, tags[0]).index(&TAGS, tags[1]);
        assert_eq!(
            (
                store.list(&query).len(),
                store.read().candidates(&query).unwrap().len()
            ),
            (count, count)
        );
    }
}

#[test]
fn an_index_that_is_built_while_the_store_changes_equals_a_scan() {
    static PARITY: Index<Tagged, u8> = Index::new("parity", |object| vec![object.0 % 2]);
    let store = Store::new(1, Codec::decoded());
    let mut random = fastrand::Rng::with_seed(1);
    for id in 0..200 {
        put(&store, id, &[u32::from(id % 3)]);
    }
    let queries = [
        Query::all().index(&TAGS, 1u32),
        Query::all().index(&PARITY, 1u8),
    ];
    for step in 0.. {
        store.extend_indexes(&queries[usize::from(step >= 10)], 5);
        put(&store, random.u8(..), &[random.u32(..3)]);
        store.write().remove(&random.u8(..), None, false, &mut drop);
        if store.read().can_serve(&queries[0]) {
            assert!(step > 40);
            break;
        }
    }
    let ids = |objects: Vec<std::sync::Arc<Tagged>>| {
        objects.iter().map(|object| object.0).collect::<Vec<_>>()
    };
    for query in &queries {
        let mut scan = store.list(&Query::all());
        scan.retain(|object| query.matches(&View::of(object)));
        assert_eq!(ids(store.list(query)), ids(scan));
    }
}
