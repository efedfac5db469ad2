"""The ridge diagnosis in plain sentences."""

from kstbayes.display import Hint
from kstbayes.errors import counted, listing
from kstbayes.estimation.remarks import assumption_of
from kstbayes.parameters.blocks import in_words
from kstbayes.ridges.crest import CONFIRMED, CONTRADICTED, TOO_DIFFUSE
from kstbayes.ridges.diagnosis import RidgeDiagnosis

_MOST_TOLD = 8
_EVIDENCE = {
    CONFIRMED: "The draws follow that predicted curve.",
    CONTRADICTED: "The draws do not follow that predicted curve.",
    TOO_DIFFUSE: "The draws are too diffuse to test that predicted curve.",
}
_FAILURES = {
    "angle": "its formula changes the likelihood",
    "drift": "its formula changes the likelihood",
    "explored": "the draws are not spread along it as they should be, so the sampler is stuck or used another prior",
    "gap": "the draws follow another curve",
}


def _failure(diagnosis: RidgeDiagnosis) -> str:
    if not diagnosis.posterior.fits_the_data:
        return "The diagnosis fails: these draws are not a posterior of these data, so they say nothing of its ridges."
    causes = diagnosis.table["failed_on"][~diagnosis.table["passed"]].to_dict()
    causes |= dict.fromkeys(diagnosis.near.index[diagnosis.near["evidence"] == CONTRADICTED], "gap")
    names_by_reason: dict[str, list[str]] = {}
    for name, cause in causes.items():
        names_by_reason.setdefault(_FAILURES[cause.split(", ")[0]], []).append(name)
    if names_by_reason:
        reasons = "; and for ".join(f"{listing(names)}: {reason}" for reason, names in names_by_reason.items())
        return f"The diagnosis fails for {reasons}. Do not rely on this fit along these ridges."
    return (
        f"The likelihood has {counted(diagnosis.n_flat, 'flat direction')} at the draws, but the exact rank predicts "
        f"{diagnosis.n_predicted}. The draws lie near a special point, such as states that are all but empty."
    )


def _verdict(diagnosis: RidgeDiagnosis) -> str:
    if not diagnosis.passed:
        return _failure(diagnosis)
    n_predicted, n_seen, evidence = diagnosis.n_predicted, diagnosis.n_seen, diagnosis.table["evidence"]
    scope = " in the error rates and state probabilities" if diagnosis.posterior.deficit.within_classes else ""
    theory = f"Theory predicts {counted(n_predicted, 'ridge') if n_predicted else 'no exact ridge'}{scope}"
    if n_seen is None:
        count = "; the draws alone give no count"
    elif n_seen == n_predicted:
        count = f", and the draws show {n_seen or 'none'}"
    else:
        count = f", but the draws show {counted(n_seen, 'direction')} that more persons do not narrow"
    n_confirmed = int((evidence == CONFIRMED).sum())
    if evidence.empty:
        curves = " Some directions are wide all the same." if diagnosis.unpredicted else ""
    elif n_confirmed == len(evidence):
        curves = " They follow every predicted curve."
    elif n_confirmed:
        curves = f" They follow {n_confirmed} of the predicted curves, and are too diffuse to test the rest."
    else:
        curves = " They are too diffuse to test the predicted curves."
    return f"{theory}{count}.{curves}"


def _magnifying(diagnosis: RidgeDiagnosis) -> list[str]:
    """How far the draws were magnified, and how to go further."""
    posterior, clouds = diagnosis.posterior, diagnosis.clouds
    if not posterior.fits_the_data:
        return []
    if posterior.spec.has_person_parameters:
        return ["With fixed abilities each person's prior pins the ridges down, so magnifying cannot count them."]
    if posterior.scope:
        return ["Counting ridges from the draws needs refits with more persons, which only you can make of your model."]
    if posterior.patterns.background.is_survey:
        return ["To count ridges from the draws, fit the answers without weights and clusters, which change no ridge."]
    how = Hint("To go further, fit.magnify().ridges() refits with 100 times the persons.")
    if len(clouds) == 1:
        reason = "would cost more than a few fits" if posterior.can_be_magnified else "needs chains that have mixed"
        return [f"Counting ridges from the draws {reason}.", how]
    done = f"The draws were magnified to {clouds[-1].n_persons:,} persons, the extra ones simulated"
    if diagnosis.n_seen is None:
        return [f"{done}, which did not separate the ridges from what shrinks slowly.", how]
    if diagnosis.n_seen < diagnosis.n_predicted:
        return [f"{done}. The other ridges may be too short to show there.", how]
    if diagnosis.n_seen > diagnosis.n_predicted:
        return [f"{done}. The further directions are near-ridges, such as all but empty states give, or shrink later."]
    return [f"{done}: what the data decide then shrinks, and a ridge does not."]


def _unpredicted(diagnosis: RidgeDiagnosis) -> list[str]:
    if not diagnosis.unpredicted:
        return []
    labels = list(dict.fromkeys(label for direction in diagnosis.unpredicted for label in direction))
    status = dict(zip(diagnosis.posterior.spec.labels, diagnosis.posterior.status, strict=True))
    doubted = [label for label in labels if status[label] != "identified"]
    guard = (
        f"The likelihood guard agrees, and does not call {'any of them' if doubted == labels else listing(doubted)} "
        "identified."
        if doubted
        else "The likelihood guard finds their intervals sound, but more persons would narrow them little."
    )
    involved = [f"({in_words(direction)})" for direction in diagnosis.unpredicted]
    return [
        f"Theory did not predict {counted(len(involved), 'wide direction')} that more persons hardly narrow: "
        f"{listing(involved, 6)}. {guard}"
    ]


def sentences(diagnosis: RidgeDiagnosis) -> list[str]:
    """The verdict, each ridge's meaning and evidence, and what lies beyond the formulas."""
    posterior, evidence = diagnosis.posterior, diagnosis.table["evidence"]
    told = [_verdict(diagnosis), *posterior.scope[:1]]
    told += [f"{move.meaning} {_EVIDENCE[evidence[move.name]]}" for move in diagnosis.moves[:_MOST_TOLD]]
    if len(diagnosis.moves) > _MOST_TOLD:
        told.append(f"The table has the other {len(diagnosis.moves) - _MOST_TOLD}.")
    if diagnosis.unexplained:
        ranges = "outer" if posterior.deficit.is_extended else "traced numerically and are inner"
        involved = [f"({in_words(labels, 16)})" for labels in dict.fromkeys(diagnosis.unexplained)]
        told.append(
            f"No formula explains {counted(len(diagnosis.unexplained), 'flat direction')}: {listing(involved, 6)}. "
            f"Their ranges are {ranges} bounds."
        )
    if posterior.deficit.within_classes:
        told.append(
            f"Beside these, {posterior.deficit.within_classes:,} flat directions lie between skill profiles "
            "of one state; along them the posterior is the prior."
        )
    for ridge, own in zip(diagnosis.near_curves, diagnosis.near["evidence"], strict=True):
        told.append(
            f"With {assumption_of(posterior.spec)} the {ridge.name} ridge is a near-ridge: following it to its end "
            f"costs an expected {ridge.loss:,.2f} in log-likelihood. {_EVIDENCE[own]}"
        )
    told += _magnifying(diagnosis) + _unpredicted(diagnosis)
    if diagnosis.weak and posterior.fits_the_data:
        told.append(f"On no exact ridge, but weak: {in_words(diagnosis.weak, 16)}.")
    return told if posterior.spec.population.curves is None else [*told, posterior.spec.legend()]
