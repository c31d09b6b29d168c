pytest_plugins = [
    "tests.support.tiny",
]
