//! One type that the derive's attributes spell in two ways.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, ConfigMap, Secret};
use trimtab::{IntoController, prelude::*};
use trimtab_testing::TestManager;

use crate::world::*;

macro_rules! idle_controller {
    ($name:ident, $($attributes:tt)*) => {
        #[derive(Reconciler)]
        #[reconciler(kind = Widget, $($attributes)*)]
        struct $name;

        impl Reconcile<Widget> for $name {
            async fn reconcile(&self, _: Arc<Widget>, _: &Context<Widget>) -> Outcome {
                Ok(Action::done())
            }
        }
    };
}

/// The warnings of a run, which must not fail.
async fn warnings(controller: impl IntoController) -> Vec<String> {
    let world = World::new(Mode::Default, Default::default());
    let manager = TestManager::start(world.link.manager().controller(controller));
    world.settle().await;
    manager.stop().await.unwrap();
    let logs = logs();
    let warnings = logs.lines().filter(|line| line.contains("WARN"));
    warnings.map(str::to_owned).collect()
}

#[tokio::test(start_paused = true)]
async fn different_selectors_are_warned_of_once() {
    idle_controller!(Clash, owns(Secret, labels = "a"), reads(v1::Secret));
    let warnings = warnings(Clash).await;
    assert_eq!(warnings.len(), 1);
    assert_mentions(
        &warnings[0],
        &["clash", "Secret twice with different selectors"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_second_reads_that_replaces_a_predicate_is_warned_of() {
    idle_controller!(
        Twice,
        reads(Secret, predicate = Predicate::labels()),
        reads(v1::Secret)
    );
    assert_mentions(warnings(Twice).await.concat(), &["Secret in `reads` twice"]);
}

#[tokio::test(start_paused = true)]
async fn equal_selectors_other_types_and_overrides_are_not_warned_of() {
    idle_controller!(
        Fine,
        owns(Secret, labels = "a"),
        reads(v1::Secret, labels = "a"),
        reads(ConfigMap)
    );
    let controller = Controller::new(Fine)
        .cache::<Secret>(|watch| watch.labels("b"))
        .cache::<ConfigMap>(|watch| watch.namespaces(["default"]));
    assert_eq!(warnings(controller).await, [""; 0]);
}
