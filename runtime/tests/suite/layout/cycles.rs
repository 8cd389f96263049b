//! Finds import cycles among files, and among the files and folders that share a parent.

use std::collections::{BTreeMap, VecDeque};

use super::{
    imports::{Target, imports},
    modules::Crate,
};

/// For each node, the nodes that it imports from, each with one import that shows it.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// One text for each cycle, with a line for each step.
pub(super) fn cycles(krate: &Crate) -> Vec<String> {
    let mut files = Graph::new();
    let mut siblings = Graph::new();
    for import in imports(krate) {
        let Target::ItemOf(target) = &import.target else {
            continue;
        };
        let from = &krate.modules[&import.from];
        let to = &krate.modules[target];
        if import.is_reexport || from.file == to.file {
            continue;
        }
        let names = from.file_module.iter().zip(&to.file_module);
        let shared = names.take_while(|(left, right)| left == right).count();
        let example = format!("{} uses {}", from.file, import.text);
        connect(&mut files, from.file.clone(), to.file.clone(), &example);
        connect(
            &mut siblings,
            sibling(&from.file_module, shared),
            sibling(&to.file_module, shared),
            &example,
        );
    }
    // A cycle of files is one of siblings too, and says more exactly what to change.
    let among_files = shortest_cycles(&files);
    if among_files.is_empty() {
        shortest_cycles(&siblings)
    } else {
        among_files
    }
}

/// What holds `module` inside its ancestor at `depth`: a child of that, or the ancestor's own file.
fn sibling(module: &[String], depth: usize) -> String {
    match module.get(..=depth) {
        Some(child) => child.join("/"),
        None if module.is_empty() => "the crate root".to_owned(),
        None => format!("{}/mod.rs", module.join("/")),
    }
}

fn connect(graph: &mut Graph, from: String, to: String, example: &str) {
    let edges = graph.entry(from).or_default();
    edges.entry(to).or_insert_with(|| example.to_owned());
}

/// Enough cycles to name every node that lies on one.
fn shortest_cycles(graph: &Graph) -> Vec<String> {
    let mut named = Vec::new();
    let mut texts = Vec::new();
    for start in graph.keys() {
        if named.contains(&start.as_str()) {
            continue;
        }
        let Some(cycle) = shortest_cycle(graph, start) else {
            continue;
        };
        let mut text = cycle.join(" -> ");
        for step in cycle.windows(2) {
            text += &format!("\n    {}", graph[step[0]][step[1]]);
        }
        texts.push(text);
        named.extend(cycle);
    }
    texts
}

/// The nodes from `start` back to `start`, by a breadth-first search.
fn shortest_cycle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let mut reached = Vec::new();
    let mut walks = VecDeque::from([vec![start]]);
    while let Some(walk) = walks.pop_front() {
        let Some(edges) = graph.get(*walk.last()?) else {
            continue;
        };
        for next in edges.keys() {
            let mut longer = walk.clone();
            longer.push(next);
            if next == start {
                return Some(longer);
            }
            if !reached.contains(&next) {
                reached.push(next);
                walks.push_back(longer);
            }
        }
    }
    None
}
