import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "superagent.settings")
application = get_wsgi_application()

import superagent.celery  # noqa: E402, F401  wake-ups go through Celery's default app
