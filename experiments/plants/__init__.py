"""Seven process-control families, on which correcting and assessing are reported."""

from experiments.plants import building, crane, neutraliser, reactor, servo, tanks, vehicle

_MODULES = tanks, building, servo, vehicle, reactor, crane, neutraliser
FAMILIES = {module.FAMILY.name: module.FAMILY for module in _MODULES}
# The refitted reward was designed with earlier draws of the others in view, but not of these.
UNSEEN = "crane", "neutraliser"
