//! Reads the command line, and runs one command.

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::{
    ArgAction, ArgMatches, Args, Command, CommandFactory, FromArgMatches, Parser, Subcommand,
    parser::ValueSource,
};
use http::{Request, Response};
use kube::{Client, client::Body};

use super::{
    helm::{self, Chart},
    manifests::{crds, manifests},
    run::Run,
};
use crate::{
    error::{Error, Failure},
    manager::Manager,
};

#[derive(Parser)]
struct Cli<Flags: Args> {
    #[command(subcommand)]
    command: Commands<Flags>,
}

#[derive(Subcommand)]
enum Commands<Flags: Args> {
    /// Runs against the cluster of KUBECONFIG, or the one that it runs in
    Run {
        #[command(flatten)]
        run: Run,
        #[command(flatten)]
        wiring: Wiring<Flags>,
    },
    /// Prints the CustomResourceDefinitions
    Crds {
        #[command(flatten)]
        common: Common<Flags>,
    },
    /// Prints everything that deploys the operator
    Manifests {
        /// The operator's container image
        #[arg(long, required_unless_present = "helm")]
        image: Option<String>,
        /// Writes a Helm chart into this folder, and prints nothing
        #[arg(long, value_name = "DIR")]
        helm: Option<PathBuf>,
        #[command(flatten)]
        wiring: Wiring<Flags>,
    },
}

// What changes the manager, and so its RBAC. `manifests` passes these on to the Deployment.
#[derive(Args)]
#[group(skip)]
struct Wiring<Flags: Args> {
    /// Works only in this namespace; repeatable
    #[arg(long = "namespace", value_name = "NS")]
    namespaces: Vec<String>,
    /// Spreads the sharded controllers over all replicas, in place of electing one
    #[arg(long)]
    shard: bool,
    #[command(flatten)]
    common: Common<Flags>,
}

// What can change the CRDs too.
#[derive(Args)]
#[group(skip)]
struct Common<Flags: Args> {
    /// Has the API server call the webhooks at https://HOST:PORT, for a process outside the cluster
    #[cfg(feature = "webhooks")]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args)]
struct NoFlags {}

/// Runs the command of the command line. `name` is that of the program, and of its Lease, Namespace,
/// ServiceAccount and Deployment. See the [module](super) for an example.
///
/// For `crds` and `manifests`, `build` gets a manager without a cluster. Its client's default
/// namespace is the one that the program is deployed in, as it is in a pod.
///
/// # Panics
/// Inside a tokio runtime, because it starts its own.
pub fn main(name: &'static str, build: impl FnOnce(Manager) -> Manager) -> ExitCode {
    main_with_flags(name, |manager, NoFlags {}| Ok(build(manager)))
}

/// Like [`main`], with flags of your own. Every command takes them, and `manifests` puts those that
/// it is given into the Deployment.
///
/// ```no_run
/// # use std::sync::Arc;
/// # use trimtab::{k8s_openapi::api::core::v1::ConfigMap, prelude::*};
/// # #[derive(Reconciler)] #[reconciler(kind = ConfigMap)] struct Settings;
/// # impl Reconcile<ConfigMap> for Settings {
/// #     async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<ConfigMap>) -> Outcome { Ok(Action::done()) }
/// # }
/// use trimtab::cli::{self, clap};
///
/// #[derive(clap::Args)]
/// struct Flags {
///     /// Reconciles at a time
///     #[arg(long, default_value = "4")]
///     workers: usize,
/// }
///
/// fn main() -> std::process::ExitCode {
///     cli::main_with_flags("settings", |manager, flags: Flags| {
///         Ok(manager.controller(Controller::new(Settings).workers(flags.workers)))
///     })
/// }
/// ```
pub fn main_with_flags<Flags: Args>(
    name: &'static str,
    build: impl FnOnce(Manager, Flags) -> Result<Manager, Failure>,
) -> ExitCode {
    let matches = Cli::<Flags>::command().name(name).get_matches();
    let cli = Cli::<Flags>::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let wire = |manager, wiring: Wiring<Flags>| {
        let mut manager = build(manager, wiring.common.flags)?.in_namespaces(&wiring.namespaces);
        if wiring.shard {
            // As the manifests do, so that a run by hand keeps out the same replicas.
            manager = manager.with_some_election(name).with_some_sharding(name);
        }
        #[cfg(feature = "webhooks")]
        if let Some(url) = wiring.common.webhook_url {
            return Ok(manager.webhook_url(&url)?);
        }
        Ok(manager)
    };
    let given = |except: &[&str]| match matches.subcommand() {
        Some((_, matches)) => given_args::<Wiring<Flags>>(matches, except),
        None => Vec::new(),
    };
    let printed = match cli.command {
        Commands::Run { run, wiring } => return run.main(name, |manager| wire(manager, wiring)),
        Commands::Crds { common } => print(|| {
            let wiring = Wiring {
                namespaces: Vec::new(),
                shard: false,
                common,
            };
            Ok(crds(name, &wire(offline(name), wiring)?)?)
        }),
        Commands::Manifests {
            image,
            helm: None,
            wiring,
        } => print(|| {
            let manager = wire(offline(name), wiring)?;
            Ok(manifests(
                name,
                manager,
                &image.unwrap_or_default(),
                &given(&[]),
            )?)
        }),
        Commands::Manifests {
            image,
            helm: Some(folder),
            mut wiring,
        } => print(|| {
            let chart = Chart {
                name,
                image,
                namespaces: std::mem::take(&mut wiring.namespaces),
                args: given(&["namespaces"]),
            };
            chart.write(wire(offline(helm::RELEASE_NAMESPACE), wiring)?, &folder)?;
            Ok(String::new())
        }),
    };
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A manager that reaches no cluster, for a program that will run in `namespace`.
fn offline(namespace: &str) -> Manager {
    let refuse = async |_: Request<Body>| {
        Err::<Response<Body>, _>(Error::config("only the command `run` has a cluster"))
    };
    Manager::new(Client::new(tower::service_fn(refuse), namespace))
}

fn print(make: impl FnOnce() -> Result<String, Failure>) -> Result<(), Failure> {
    // A function that builds a manager may ask for its client, which needs a runtime.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let _entered = runtime.enter();
    // `print!` would panic on a closed pipe.
    Ok(std::io::stdout().write_all(make()?.as_bytes())?)
}

/// The arguments of `A` that are on the command line, spelled so that they parse the same again.
fn given_args<A: Args>(matches: &ArgMatches, except: &[&str]) -> Vec<String> {
    let mut args = Vec::new();
    let mut positionals = Vec::new();
    for arg in A::augment_args(Command::new("")).get_arguments() {
        let id = arg.get_id().as_str();
        if except.contains(&id) || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let long = arg.get_long().map(|long| format!("--{long}"));
        let flag = long.or(arg.get_short().map(|short| format!("-{short}")));
        for values in matches.get_raw_occurrences(id).into_iter().flatten() {
            let values: Vec<_> = values
                .map(|value| value.to_string_lossy().into_owned())
                .collect();
            match (&flag, arg.get_action(), &*values) {
                (None, ..) => positionals.extend(values),
                (Some(flag), ArgAction::Count, _) => {
                    args.extend(vec![flag.clone(); matches.get_count(id).into()]);
                }
                (Some(flag), action, _) if !action.takes_values() => args.push(flag.clone()),
                (Some(flag), _, [value]) => args.push(format!("{flag}={value}")),
                (Some(flag), _, [_, ..]) if let Some(comma) = arg.get_value_delimiter() => {
                    args.push(format!("{flag}={}", values.join(&comma.to_string())));
                }
                (Some(flag), ..) => {
                    args.push(flag.clone());
                    args.extend(values);
                }
            }
        }
    }
    if !positionals.is_empty() {
        args.push("--".to_owned());
        args.extend(positionals);
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Args, Debug, PartialEq)]
    struct Flags {
        #[arg(long)]
        fast: bool,
        #[arg(short, action = ArgAction::Count)]
        verbose: u8,
        #[arg(long, default_value = "4")]
        workers: u8,
        #[arg(long, value_delimiter = ',')]
        zones: Vec<String>,
        #[arg(long, num_args = 2)]
        range: Vec<u8>,
        #[arg(long)]
        note: Option<String>,
        rest: Vec<String>,
    }

    #[test]
    fn the_deployment_gets_the_flags_that_manifests_got() {
        let line = "x manifests --image i --fast -vv --zones a,b --zones c --range 1 2 --note=--x=y \
                    --namespace shop -- -z";
        let matches = Cli::<Flags>::command().get_matches_from(line.split(' '));
        let args = given_args::<Wiring<Flags>>(matches.subcommand().unwrap().1, &[]);
        assert!(
            !args
                .iter()
                .any(|arg| arg.contains("workers") || arg.contains("image"))
        );

        let again =
            Cli::<Flags>::parse_from(["x", "run"].map(String::from).into_iter().chain(args));
        let first = Cli::<Flags>::from_arg_matches(&matches).unwrap();
        let (Commands::Manifests { wiring: first, .. }, Commands::Run { wiring: again, .. }) =
            (first.command, again.command)
        else {
            panic!("other commands");
        };
        assert_eq!(again.common.flags, first.common.flags);
        assert_eq!(again.namespaces, ["shop"]);
    }
}
