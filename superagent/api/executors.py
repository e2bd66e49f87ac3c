"""Where each executor reports, twice a second, and gets its orders. That rate is why it is a plain view."""

import hmac
import json
from dataclasses import asdict

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from pydantic import TypeAdapter

from superagent.api.authentication import bearer_token
from tasks.actions import executors
from tasks.cleaning import clean

# A report carries the output of several finished commands, so it may pass the limit on other requests.
REPORT_BYTES = 4 * 1024 * 1024

_REPORT = TypeAdapter(executors.Report)


@csrf_exempt
@require_POST
def report(request: HttpRequest) -> JsonResponse:
    expected = settings.EXECUTOR_TOKEN.encode()
    if not expected or not hmac.compare_digest(bearer_token(request).encode(errors="replace"), expected):
        return JsonResponse({"detail": "The executor token is wrong."}, status=401)
    body = request.read(REPORT_BYTES + 1)
    if len(body) > REPORT_BYTES:
        return JsonResponse({"detail": f"The report is larger than the limit of {REPORT_BYTES:,} bytes."}, status=413)
    try:
        heard = _REPORT.validate_python(clean(json.loads(body)))
    except (ValueError, RecursionError) as error:
        return JsonResponse({"detail": f"This is not a report: {' '.join(str(error).split())[:300]}"}, status=400)
    return JsonResponse(asdict(executors.hear(heard)))
