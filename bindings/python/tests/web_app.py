"""Puts each request's path."""

import os

import leaseq

jobs = leaseq.open(os.environ["DATA"], durability="process").declare("jobs")


def app(request, start_response):
    jobs.put(request["PATH_INFO"])
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
