"""A committed write becomes visible once, whole and in its turn, and an aborted one never."""

from dataclasses import dataclass, field

from plait.commit import Outcome
from tests.campaign.checkers.violation import Violation


@dataclass(eq=False)
class Proposal:
    """One write, as the receiver that it is meant for should see it."""

    version: int
    values: dict[str, bytes]
    offset: int | None
    refused: bool
    published: set[str] = field(default_factory=set)
    outcome: Outcome | None = None

    def __str__(self):
        return f"version {self.version} of {' and '.join(self.values)}"


class History:
    """Of the regions that one receiver keeps for one sender."""

    def __init__(self):
        self._proposals, self._regions, self._models = {}, {}, {}
        self._misshown = None

    def watch(self, region):
        self._regions[region.name] = region
        self._models[region.name] = bytearray(region.snapshot().array), region.version
        region._wakers.append(lambda: self._look(region))

    def propose(self, proposal):
        self._proposals[proposal.version] = proposal

    def validate(self, candidate):
        """As a validator, it must be shown nothing but a write's own bytes."""
        proposal = self._proposals.get(candidate.version)
        if proposal and candidate.array.tobytes() != proposal.values.get(candidate.name):
            self._misshown = proposal  # to raise would only refuse the write
        return not (proposal and proposal.refused)

    def ended(self, proposal, outcome):
        proposal.outcome = outcome
        self._check(proposal)

    def check_at_last(self):
        for region in self._regions.values():
            self._look(region)
        for proposal in self._proposals.values():
            self._check(proposal)

    def _check(self, proposal):
        if self._misshown:
            raise Violation("wrong byte", f"a validator was shown a damaged {self._misshown}")
        if proposal.published and proposal.published != set(proposal.values):
            raise Violation("commit", f"only a part of {proposal} was published")
        opposite = Outcome.ABORTED if proposal.published else Outcome.COMMITTED
        if proposal.outcome is opposite:
            raise Violation("commit", f"{proposal} was {opposite} at the sender alone")

    def _look(self, region):
        """Runs at each publication."""
        (array, version), (model, latest) = region.snapshot(), self._models[region.name]
        if version != latest:
            proposal = self._proposals.get(version)
            if version < latest or not proposal or proposal.refused:
                raise Violation("commit", f"{region.name} went from version {latest} to {version}")
            value, offset = proposal.values[region.name], proposal.offset
            model[slice(None) if offset is None else slice(offset, offset + len(value))] = value
            proposal.published.add(region.name)
            self._models[region.name] = model, version
        if array.tobytes() != model:
            raise Violation("wrong byte", f"in version {version} of {region.name}")


def check_unanimous(proposals):
    """Of one joint write, at receivers that have all heard the decision."""
    if len({bool(proposal.published) for proposal in proposals}) > 1:
        raise Violation("commit", f"only some receivers published {proposals[0]}")
