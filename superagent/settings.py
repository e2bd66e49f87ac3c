"""Django's settings, made from the environment."""

from pathlib import Path

import dj_database_url

from superagent.environment import Environment

_environment = Environment()
_package = Path(__file__).parent

# The wheel holds the templates inside this package; a checkout holds them beside it.
TEMPLATE_DIR = _package / "templates" if (_package / "templates").is_dir() else _package.parent / "templates"
REPOSITORY_CACHE = _environment.home / "repositories"
EXECUTOR_TOKEN = _environment.executor_token
FLOWER_URL = _environment.flower_url
REDIS_URL = _environment.redis_url

SECRET_KEY = _environment.secret_key
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ROOT_URLCONF = "superagent.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "unfold",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_filters",
    "drf_spectacular",
    "pgtrigger",
    "rest_framework",
    "tasks",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATE_DIR],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

_database = dj_database_url.parse(_environment.database_url or "postgresql:///superagent", engine="tasks.postgres")
_database["OPTIONS"] = {
    "connect_timeout": 5,
    **_database.get("OPTIONS", {}),
    "pool": {"min_size": 1, "max_size": 12, "timeout": 30},
}
DATABASES = {"default": _database}

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
MEDIA_ROOT = _environment.home / "storage"
