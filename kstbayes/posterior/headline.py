"""What a reader must know before the numbers."""

from kstbayes.display import format_plainly
from kstbayes.errors import counted, listing
from kstbayes.estimation.remarks import assumption_of, format_assumption_messages, inner_sentences, main_labels
from kstbayes.estimation.status import DEFAULT_PROB, is_open
from kstbayes.identifiability.verdict import Identifiability
from kstbayes.parameters.blocks import in_words
from kstbayes.posterior.core import Posterior


def _format_sampling_failure(posterior: Posterior) -> str:
    """Return the reason why the draws say nothing of the model, or an empty string."""
    if not posterior.fits_the_data:
        return "the draws are not a posterior of these data, so trust none of the numbers."
    if not posterior.draws.convergence(posterior.spec).converged:
        return "the chains have not converged, so trust none of the numbers yet."
    return ""


def _verdict(posterior: Posterior) -> str:
    status, deficit = posterior.status, posterior.deficit
    if deficit.total:
        scope = " under this design" if deficit.by_design else ""
        return f"the model is not identified{scope}, so the data give only bounds for some of its numbers."
    if posterior.spec.has_many_states:
        return "the model is identified, but it has too many states to check whether these data settle its numbers."
    if "assumed" in status:
        return f"the model is identified, but some of its numbers only by assuming {assumption_of(posterior.spec)}."
    if main_labels(posterior.spec, status == "weak"):
        return "the model is identified, but the data do not settle some parameters."
    return "the model is identified."


def headline(posterior: Posterior, verdict: Identifiability, fit_clause: str, fit_messages: list[str]) -> list[str]:
    """Whether the model fits and is identified in one sentence, and then every reason for care."""
    spec, status = posterior.spec, posterior.status
    groups = f" in the groups {listing(spec.groups)}" if spec.groups else ""
    subject = f"{spec.name} fitted to {counted(len(posterior.persons), 'person')}{groups}"
    if failure := _format_sampling_failure(posterior):
        sentences = [f"{subject}: {failure}"]
    else:
        sentences = [f"{subject}: {fit_clause}; {_verdict(posterior)}", *fit_messages]
    if factor := posterior.draws.attrs.get("magnified"):
        sentences.append(
            f"This is a fit magnified {factor:,} times: most of its persons are simulated. It shows what more persons "
            "would settle, and its numbers are not results."
        )
    sentences += posterior.scope + posterior.notes
    if posterior.patterns.background.is_survey:
        sentences += posterior.survey.format_messages()
    if (coding := spec.population.coding) is not None:
        means = listing(
            (f"{term} {format_plainly(value)}" for term, value in zip(coding.terms, coding.centre, strict=True)), 12
        )
        sentences.append(
            f"The population's parameters are those at the mean covariates ({means}); mastery is a mean over the "
            "persons."
        )
    if posterior.deficit.total:
        open_ones = listing(main_labels(spec, is_open(status)), 12) or "some state or profile probabilities"
        sentences.append(
            f"The data cannot decide {open_ones}. For these, and for every quantity marked bounded or unidentified, "
            "report the interval from lower to upper; the mean is the prior's choice."
        )
    sentences += verdict.group_sentences() + verdict.design_sentences()
    if verdict.rests_on_fixed:
        fixed = listing(f"{label} = {format_plainly(value)}" for label, value in spec.settings.fixed.items())
        sentences.append(
            f"These numbers rest on the fixed values ({fixed}): {in_words(verdict.rests_on_fixed)}. Without those "
            "values the data could not decide them, and other values would give other numbers."
        )
    is_profiled = posterior.get_reported_intervals(DEFAULT_PROB).is_profiled
    sentences += format_assumption_messages(spec, status, is_profiled, posterior.refutes_form)
    # The survey's own messages explain the rows without a reliable variance.
    is_weak = (status == "weak") & posterior.guarded(DEFAULT_PROB).is_checked & posterior.survey.is_estimable
    if posterior.fits_the_data and (weak := main_labels(spec, is_weak)):
        sentences.append(
            f"Marked weak: {listing(weak, 12)}. The likelihood admits values well beyond their credible intervals, "
            "or those are too wide to be of use; report the interval from lower to upper."
        )
    sentences += posterior.maxima_sentences()
    if posterior.deficit.on_ridge.any():
        sentences += inner_sentences(posterior.bounds.method)
    return [*sentences, *posterior.draws.convergence(spec).sentences()]
