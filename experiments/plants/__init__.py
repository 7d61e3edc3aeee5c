"""Five process-control families, for reporting only: no method is tuned on them."""

from experiments.plants import building, reactor, servo, tanks, vehicle

FAMILIES = {m.FAMILY.name: m.FAMILY for m in (tanks, building, servo, vehicle, reactor)}
