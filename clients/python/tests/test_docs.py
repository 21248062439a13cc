import os
import re

from conftest import PACKAGE, REPOSITORY, need, python, serving

# What the page leaves to the reader.
APPLICATION = """
class CardDeclined(Exception): pass
def charge(timeout=None): assert 0 < timeout <= 5
def fetch_rate(currency): raise OSError
def complete(): pass
DATABASE_URL = "sqlite://"
"""


def test_the_pages_snippets_run(service, dead_url):
    need("boto3", "sqlalchemy")
    snippets = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python-client.md").read_text(), re.DOTALL)
    aws = {
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": dead_url,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    program = "\n".join([APPLICATION, snippets[0], "print(rate('EUR'))", *snippets[1:]])
    assert python("-c", program, BREAKERD_SERVER=service.url, **aws).startswith("1.0\nclosed {'other': 1} ")


def test_the_example(service):
    with serving(lambda request: request.answer(int(request.path[1:]), {"Content-Length": 0})) as url:
        urls = [f"{url}/{status}" for status in (200, 503, 503, 503, 200)]
        printed = python(PACKAGE / "examples/fetch.py", "example", *urls, BREAKERD_SERVER=service.url)
    assert re.fullmatch(r"status 200\n(status 503\n){3}refused: (local_)?open; retry in \d+ s\n", printed)
