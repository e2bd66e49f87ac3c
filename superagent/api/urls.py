from django.urls import path, re_path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from superagent.api import (
    approvals,
    audit,
    configuration,
    conversations,
    errors,
    events,
    history,
    people,
    schedules,
    tasks,
    threads,
)

_router = SimpleRouter()
_router.register("tasks", tasks.Tasks)
_router.register("events", events.Events)
_router.register("threads", threads.Threads)
_router.register("approvals", approvals.Approvals)

app_name = "api"
urlpatterns = [
    *_router.urls,
    path("tasks/<str:id>/steps/", history.Steps.as_view()),
    path("tasks/<str:id>/messages/", history.Messages.as_view()),
    path("tasks/<str:id>/artifacts/", history.Artifacts.as_view()),
    path("tasks/<str:id>/artifacts/<int:artifact>/download/", history.Download.as_view(), name="download"),
    path("subscriptions/", events.Subscriptions.as_view()),
    path("schedules/", schedules.Schedules.as_view()),
    path("replies/", conversations.Replies.as_view()),
    path("activity/", conversations.Activity.as_view()),
    path("me/", people.Me.as_view()),
    path("audit/", audit.Audit.as_view()),
    path("configuration/", configuration.Configuration.as_view()),
    path("schema/", SpectacularJSONAPIView.as_view()),
    re_path("", errors.no_such_route),
]
