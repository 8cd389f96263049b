use trimtab::Reconciler;

#[derive(Reconciler)]
struct NoKind;

#[derive(Reconciler)]
#[reconciler(kind = Pod, worker = 8)]
struct Unknown;

#[derive(Reconciler)]
#[reconciler(kind = Pod, owns(Service, label = "a=b"))]
struct UnknownInside;

#[derive(Reconciler)]
#[reconciler(kind = Pod, finalizer = "cleanup")]
struct BadFinalizer;

#[derive(Reconciler)]
#[reconciler(kind = Pod, name = "my controller")]
struct BadName;

#[derive(Reconciler)]
#[reconciler(kind = Pod, workers = 0)]
struct NoWorkers;

#[derive(Reconciler)]
#[reconciler(kind = Pod, resync = "5 minutes")]
struct BadDuration;

#[derive(Reconciler)]
#[reconciler(kind = Pod, kind = Node)]
struct Twice;

#[derive(Reconciler)]
#[reconciler(kind = Pod, watches(Node))]
struct NoMapper;

#[derive(Reconciler)]
#[reconciler(kind = Pod, reads(Node, source = nodes(), packed))]
struct SourceAndOptions;

#[derive(Reconciler)]
#[reconciler(kind = Pod, owns(ConfigMap, labels = "ours"), reads(ConfigMap))]
struct TwoScopes;

#[derive(Reconciler)]
#[reconciler(kind = Pod, reads(Node, predicate = ready()), reads(Node, predicate = tainted()))]
struct TwoPredicates;

#[derive(Reconciler)]
#[reconciler(kind = Pod, owns(ConfigMap, packed), reads(ConfigMap, decoded))]
struct TwoForms;

fn main() {}
