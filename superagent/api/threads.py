from django.db.models import Prefetch, QuerySet
from rest_framework import generics

from superagent.api.authentication import actor
from superagent.api.outputs import ThreadSerializer
from tasks.models import Task, Thread


class Threads(generics.ListAPIView):
    """Topics, newest first, each with the ids of its Tasks."""

    queryset = Thread.objects.none()
    serializer_class = ThreadSerializer
    ordering = ("-created_at", "id")

    def get_queryset(self) -> QuerySet[Thread]:
        user = actor(self.request)
        tasks = Task.objects.visible_to(user)
        threads = Thread.objects.all() if user.is_admin else Thread.objects.filter(id__in=tasks.values("thread"))
        listed = Prefetch("tasks", tasks.only("thread").order_by("created_at"))
        return threads.select_related("project").prefetch_related(listed)
