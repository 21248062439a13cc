"""Fetches URLs through a breaker that the fleet shares.

BREAKERD_SERVER=http://127.0.0.1:7433 python fetch.py NAME URL...
"""

import sys

import requests

import breakerd
import breakerd.requests

if len(sys.argv) < 3:
    sys.exit(__doc__)

with breakerd.Client() as client, requests.Session() as session:
    adapter = breakerd.requests.Adapter(client.breaker(sys.argv[1], consecutive_failures=3, call_timeout=10))
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    for url in sys.argv[2:]:
        try:
            print("status", session.get(url).status_code)
        except breakerd.Refused as refusal:
            print(f"refused: {refusal.reason}; retry in {refusal.retry_after:.0f} s")
        except requests.RequestException as error:
            print("failed:", type(error).__name__)
