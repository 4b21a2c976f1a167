"""A web service for a saved model, which listens on localhost only.

    pip install flask waitress
    python examples/web_service.py run --top 5 --accept 0.95

POST /answer takes one record or a list of records as JSON, and answers in the same form.
"""

import argparse

import flask
import waitress
from werkzeug.exceptions import HTTPException

import codesearch

MOST_BYTES = 10_000_000  # of a request


def service(model: codesearch.ECOCClassifier, **wishes: object) -> flask.Flask:
    """`wishes` are those of `answer`. All threads share the one model."""
    # A first answer checks the wishes and loads the compiled code, so that no request waits for it.
    names = getattr(model, "feature_names_in_", [f"x{at}" for at in range(model.n_features_in_)])
    model.answer(dict.fromkeys(names), **wishes)
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1"]
    app.json.sort_keys = False

    @app.post("/answer")
    def answer() -> object:
        rows = flask.request.get_json()
        if not all(isinstance(one, dict) for one in (rows if isinstance(rows, list) else [rows])):
            flask.abort(400, "Send one record as a JSON object, or a list of them.")
        try:
            return [] if rows == [] else model.answer(rows, **wishes)
        except codesearch.InputError as error:
            flask.abort(400, str(error))

    @app.errorhandler(HTTPException)
    def as_json(error: HTTPException) -> object:
        return {"error": error.description}, error.code

    return app


def main() -> None:
    options = argparse.ArgumentParser(description="Answer records over HTTP, on localhost.")
    options.add_argument("run", help="the model's folder")
    options.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    options.add_argument("--top", type=int)
    options.add_argument("--accept", type=float)
    given = options.parse_args()
    try:
        app = service(codesearch.load(given.run), top=given.top, accept=given.accept)
        server = waitress.create_server(app, host="127.0.0.1", port=given.port)
    except codesearch.InputError as error:
        options.error(str(error))
    except OSError as error:
        options.error(f"Cannot listen on port {given.port}: {error.strerror}. Give another --port.")
    print(f"Listening on http://127.0.0.1:{server.effective_port}/answer", flush=True)
    server.run()


if __name__ == "__main__":
    main()
