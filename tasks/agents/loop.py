"""The paper's Algorithm 1."""

from collections.abc import Callable
from typing import Protocol

from slideseek.models.structured import UnusableReplyError
from slideseek.tasks.agents.caller import OutOfTokensError
from slideseek.tasks.agents.explorers import Assignment, Exploration
from slideseek.tasks.agents.records import Decision
from slideseek.tasks.agents.review import Review

Dispatch = Callable[[list[Assignment]], list[Exploration]]  # runs explorers side by side


class Supervisor(Protocol):
    def decide(self, review: Review) -> Decision:
        """Review the findings so far, update the hypotheses, and either give tasks or finish."""
        ...


def explore(review: Review, supervisor: Supervisor, dispatch: Dispatch) -> None:
    while True:
        try:
            decision = supervisor.decide(review)
        except OutOfTokensError:
            return review.close(Decision(reasoning="The token budget is spent."))
        except UnusableReplyError as error:
            review.ending, review.failure = "agent_failed", f"the supervisor's reply {error}"
            return None
        if not review.can_explore:  # that turn was the supervisor's last word
            return review.close(decision)
        tasks, objections = review.admit(decision)
        if decision.done and not objections:
            return review.close(decision)
        review.record(decision, objections, dispatch(review.assign(tasks)))
