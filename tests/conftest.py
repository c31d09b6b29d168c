pytest_plugins = [
    "tests.support.browser",
    "tests.support.calibrations",
    "tests.support.models",
    "tests.support.sites",
    "tests.support.surveys",
    "tests.support.tiny",
]
