from django.urls import path, re_path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from superagent.api import (
    approvals,
    audit,
    channels,
    configuration,
    conversations,
    effects,
    errors,
    events,
    figures,
    machines,
    model,
    pause,
    people,
    projects,
    quotas,
    recall,
    schedules,
    task_resources,
    tasks,
    threads,
    tokens,
)

_router = SimpleRouter()
_router.register("tasks", tasks.Tasks)
_router.register("events", events.Events)
_router.register("threads", threads.Threads)
_router.register("approvals", approvals.Approvals)
_router.register("tokens", tokens.Tokens)
_router.register("machines", machines.Machines)
_router.register("effects", effects.Effects)
_router.register("memories", recall.Memories)

app_name = "api"
urlpatterns = [
    *_router.urls,
    path("tasks/<str:id>/steps/", task_resources.Steps.as_view()),
    path("tasks/<str:id>/nodes/", task_resources.Nodes.as_view()),
    path("tasks/<str:id>/messages/", task_resources.Messages.as_view()),
    path("tasks/<str:id>/checkpoints/", task_resources.Checkpoints.as_view()),
    path("tasks/<str:id>/diff/", task_resources.Diff.as_view()),
    path("tasks/<str:id>/artifacts/", task_resources.Artifacts.as_view()),
    path("tasks/<str:id>/artifacts/<int:artifact>/download/", task_resources.Download.as_view(), name="download"),
    path("projects/", projects.Projects.as_view()),
    path("subscriptions/", events.Subscriptions.as_view()),
    path("schedules/", schedules.Schedules.as_view()),
    path("quotas/", quotas.Quotas.as_view()),
    path("pause/", pause.Pause.as_view()),
    path("replies/", conversations.Replies.as_view()),
    path("activity/", conversations.Activity.as_view()),
    path("me/", people.Me.as_view()),
    path("me/link-code/", people.LinkCode.as_view()),
    path("model/", model.Model.as_view()),
    path("model/check/", model.Check.as_view()),
    path("channels/", channels.Channels.as_view()),
    path("channels/<str:name>/check/", channels.Check.as_view()),
    path("audit/", audit.Audit.as_view()),
    path("recall/", recall.Recall.as_view()),
    path("figures/", figures.Figures.as_view()),
    path("audit/export/", audit.Export.as_view()),
    path("configuration/", configuration.Configuration.as_view()),
    path("configuration/forge/", channels.IdentifyForge.as_view()),
    path("configuration/trial/", channels.Trial.as_view()),
    path("schema/", SpectacularJSONAPIView.as_view()),
    re_path("", errors.no_such_route),
]
