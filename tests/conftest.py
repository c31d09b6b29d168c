pytest_plugins = [
    "tests.support.browser",
    "tests.support.sites",
    "tests.support.tiny",
]
