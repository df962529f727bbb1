"""No module imports itself, however indirectly. Imports inside functions and for type checking count too."""

from graphlib import CycleError, TopologicalSorter

import grimp


def with_packages(module):
    """`a`, `a.b` and `a.b.c`: importing the last runs all three."""
    parts = module.split(".")
    return {".".join(parts[:length]) for length in range(1, len(parts) + 1)}


def a_cycle(graph):
    def needs(module):
        imported = graph.find_modules_directly_imported_by(module)
        # A module's own packages were started before it, so only naming one of them is a dependency.
        return imported | (set().union(*map(with_packages, imported)) - with_packages(module))

    try:
        TopologicalSorter({module: needs(module) for module in graph.modules}).prepare()
    except CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def test_the_source_has_no_import_cycle():
    assert a_cycle(grimp.build_graph("actors", "lorenz", cache_dir=None)) is None


def test_a_cycle_through_a_packages_init_is_found():
    graph = grimp.ImportGraph()
    graph.add_import(importer="opening", imported="ssh.host")
    graph.add_import(importer="ssh", imported="opening")

    assert a_cycle(graph) in ("opening -> ssh -> opening", "ssh -> opening -> ssh")
