//! A controller on a busy, throttled cluster. Requests and runs are counted, most at two sizes that
//! are ten times apart.

mod backoff;
mod lists;
mod live_checks;
mod loops;
mod mixed;
mod real;
mod takeover;
mod threads;
mod throttling;

use std::time::Duration;

use trimtab_testing::{Request, StreamingLists};

use crate::world::{Widget, World};

/// A cluster with the Widgets `w0` and on.
fn world_with(widgets: usize) -> World {
    let world = World::new(crate::world::Mode::Default, StreamingLists::Served);
    for number in 0..widgets {
        world.put(&format!("w{number}"), 0);
    }
    world
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn is_full_list(request: &Request) -> bool {
    request.path.contains("sendInitialEvents") || request.path.contains("limit=500")
}

fn with_status(world: &World) -> usize {
    let widgets = world.cluster.list::<Widget>();
    widgets.iter().filter(|it| it.status.is_some()).count()
}
