"""Short forms of the calls that many tests make."""


def send(api, body, key=None):
    return api.post("/v1/messages", json=body, headers={"idempotency-key": key} if key else {})


def label_of(api, text):
    return api.post("/v1/tag", json={"text": text}).json()["label"]


def status(api):
    return api.get("/v1/status").json()


def version(api):
    return status(api)["model_version"]


def stored(api):
    """The labels of each example, by id."""
    examples = api.get("/v1/examples", params={"limit": 1000}).json()["examples"]
    return {each["id"]: each["labels"] for each in examples}


def upload(api, path, content, **options):
    """The job, once it has ended."""
    return api.post(path, content=content, params={"wait": 60, **options}).json()


def take(api, who, count=1):
    return api.post("/v1/review/take", json={"who": who, "count": count}).json()


def refusal(response):
    return response.status_code, response.json()["reason"]
