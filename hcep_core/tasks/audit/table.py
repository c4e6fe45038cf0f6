"""What an audit can do with a table of predictions and no model."""

import numpy as np

from hcep_core.files.text import loose
from hcep_core.review.weak_groups import find_weak_groups
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.store.audit import Lead
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.audit.concepts import AuditedConcepts
from hcep_core.tasks.audit.model import ModelRequest
from hcep_core.tasks.labels.lookup import ClassLookup, class_name
from hcep_core.tasks.labels.predictions import predictions_of, read_predictions, record_predictions
from hcep_core.tasks.labels.relabel import TableFile


def take_table(workspace: Workspace, table: TableFile, request: ModelRequest) -> list[str]:
    """Store its predictions, as the request names and matches them, in place of all others. Returns warnings."""
    by_row, _, warnings = read_predictions(workspace, table, not (request.options.classes or request.match))
    names = {str(number): name for number, name in enumerate(request.options.classes)}
    matched = {loose(output): label for output, label in request.match.items()}
    meanings = {}
    for text in set(by_row.values()):
        name = names.get(text, text)
        meanings[text] = matched.get(loose(text), matched.get(loose(name), name))
    if not any(map(ClassLookup(workspace).nearest_node, meanings.values())):
        raise HcepError(
            f"No prediction in '{table.name}' ({name_some(sorted(meanings), 3)}) is a class of '{workspace.name}' "
            f"({name_some(workspace.tree.classes, 3)}). Write their names, or give --classes or --match."
        )
    record_predictions(workspace, table.name, {row: meanings[text] for row, text in by_row.items()}, alone=True)
    return warnings


def find_leads(workspace: Workspace, rows: np.ndarray, wrong: np.ndarray, concepts: AuditedConcepts) -> list[Lead]:
    """For each class, the concepts whose images are wrongly given it far more often than the others are."""
    lookup = ClassLookup(workspace)
    predictions = predictions_of(workspace)[rows]
    labels = workspace.labelling.given[rows]
    meanings = {text: lookup.existing(text) or "" for text in set(predictions)}
    answered = np.array([meanings[text] for text in predictions], object)
    given = sorted(set(answered[wrong]) - {""}) if concepts.ids else []
    leads = []
    for label in given:
        is_other = labels != label
        others = rows[is_other]
        mistaken = (wrong & (answered == label))[is_other]
        for group in find_weak_groups(concepts.present[others].T, mistaken, len(concepts.ids) * len(given)):
            sentence = (
                f"Images of other classes are taken for '{class_name(workspace, label)}' in "
                f"{group.n_wrong:,} of {group.members.sum():,} with '{concepts.names[group.candidate]}', and in "
                f"{group.n_others_wrong:,} of {group.n_others:,} without."
            )
            lead = Lead(
                label=label,
                concept=concepts.paths[group.candidate],
                sentence=sentence,
                rows=np.flatnonzero(concepts.present[:, group.candidate]).tolist(),
                wrong=others[group.members & mistaken].tolist(),
            )
            leads.append((group.evidence, lead))
    return [lead for _, lead in sorted(leads, key=lambda pair: -pair[0])]
