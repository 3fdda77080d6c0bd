"""Test accuracy in percent, from the DMLP paper (Tu et al., CVPR 2023)."""

EAC, NAIVE, DIVIDEMIX, NO_PURIFIER = "DMLP-EAC", "DMLP-Naive", "DMLP-DivideMix", "DivideMix, no purifier"
NOISES = ("sym20", "sym50", "sym80", "sym90")
# The best epoch at each noise setting, then the last epoch.
CIFAR = {
    ("cifar10", EAC): ((91.3, 91.0, 90.3, 89.3), (91.2, 90.7, 90.2, 89.2)),
    ("cifar10", NAIVE): ((94.7, 94.2, 93.5, 92.8), (94.2, 94.0, 93.2, 92.0)),
    ("cifar10", DIVIDEMIX): ((96.3, 95.8, 94.5, 94.3), (96.2, 95.6, 94.3, 94.0)),
    ("cifar10", NO_PURIFIER): ((92.2, 91.2, 92.1, 85.7), (82.8, 81.3, 77.0, 10.9)),
    ("cifar100", EAC): ((65.7, 64.1, 60.2, 57.6), (65.5, 63.8, 60.1, 57.5)),
    ("cifar100", NAIVE): ((72.7, 68.0, 63.5, 61.3), (72.3, 67.4, 63.2, 60.9)),
    ("cifar100", DIVIDEMIX): ((79.9, 76.8, 68.6, 65.8), (79.4, 76.1, 68.5, 65.4)),
}
CLOTHING = {EAC: 77.31, NAIVE: 77.77, DIVIDEMIX: 78.23}


def best_and_last(dataset: str, method: str, noise: str) -> tuple[float | None, float | None]:
    if dataset == "clothing1m":
        return CLOTHING.get(method), None
    if (dataset, method) not in CIFAR or noise not in NOISES:
        return None, None
    best, last = CIFAR[dataset, method]
    return best[NOISES.index(noise)], last[NOISES.index(noise)]
