import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.functions.datetime
import django.db.models.functions.text
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import tasks.models.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=tasks.models.ids.new_id,
                        editable=False,
                        max_length=12,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("call_id", models.CharField(max_length=64)),
                ("tool", models.CharField(max_length=64)),
                ("arguments", models.JSONField()),
                ("cause", models.TextField(help_text="Why the call is held.")),
                (
                    "tree",
                    models.CharField(blank=True, help_text="The Task's files, as the diff shows them.", max_length=64),
                ),
                ("why", models.TextField(blank=True, help_text="Why it is wanted, in the Worker's words.")),
                ("diff", models.TextField(blank=True, help_text="The Task's changes so far.")),
                ("evidence", models.JSONField(blank=True, null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("info_requested", "Info Requested"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                (
                    "escalated",
                    models.BooleanField(
                        default=False,
                        help_text="Only an admin of the Project may decide it now.",
                        verbose_name="Escalated",
                    ),
                ),
                (
                    "for_task",
                    models.BooleanField(
                        default=False,
                        help_text="It also covers the Task's later calls that are held for the same cause.",
                    ),
                ),
                (
                    "grantable",
                    models.BooleanField(default=False, help_text="It may be approved for the rest of the Task."),
                ),
                ("decided_by", models.CharField(blank=True, max_length=200)),
                ("reason", models.TextField(blank=True, help_text="The decider's words, which the Worker gets.")),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("expires_at", models.DateTimeField()),
                ("decided_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "Approval",
                "verbose_name_plural": "Approvals",
            },
        ),
        migrations.CreateModel(
            name="LanguageModel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="As its server names it.", max_length=200, unique=True, verbose_name="Name"
                    ),
                ),
                (
                    "input",
                    models.FloatField(
                        blank=True, help_text="US dollars for a million tokens that it reads.", null=True
                    ),
                ),
                (
                    "cached",
                    models.FloatField(
                        blank=True, help_text="For those that were cached; by default the same.", null=True
                    ),
                ),
                ("output", models.FloatField(blank=True, help_text="For a million tokens that it writes.", null=True)),
                (
                    "fallback",
                    models.JSONField(
                        blank=True, default=list, help_text="Models to ask, in order, while this one fails."
                    ),
                ),
                (
                    "stronger",
                    models.CharField(
                        blank=True, help_text="The Watchdog moves a stuck Task to this one.", max_length=200
                    ),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(blank=True, help_text="Its window, if not the default.", null=True),
                ),
                ("url", models.CharField(blank=True, help_text="Its server, if not the default one.", max_length=500)),
                ("sealed", models.TextField(blank=True, editable=False, help_text="The key for `url`, encrypted.")),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "model",
                "verbose_name_plural": "Models",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                (
                    "description",
                    models.TextField(
                        blank=True, help_text="What it is, so that the Router can tell what belongs here."
                    ),
                ),
                (
                    "repo",
                    models.TextField(blank=True, help_text="A git URL, or an absolute path on the Workers' host."),
                ),
                (
                    "setup",
                    models.TextField(
                        blank=True, help_text="A command that prepares each new workspace. It has the network."
                    ),
                ),
                (
                    "checks",
                    models.JSONField(
                        blank=True, default=list, help_text="Commands that must pass before a change succeeds."
                    ),
                ),
                (
                    "env",
                    models.JSONField(
                        blank=True, default=dict, help_text="Variables for every command. The model can read them."
                    ),
                ),
                (
                    "services",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text='Started in each sandbox: [{"command": …, "ready": …}], where `ready` passes once it is up.',
                    ),
                ),
                (
                    "isolation",
                    models.CharField(
                        choices=[("none", "None"), ("pod", "Pod"), ("bubblewrap", "Bubblewrap")],
                        default="pod",
                        help_text="The least isolation that it accepts.",
                        max_length=16,
                    ),
                ),
                (
                    "memory_mb",
                    models.PositiveIntegerField(default=4096, help_text="The most memory that one sandbox may use."),
                ),
                (
                    "processes",
                    models.PositiveIntegerField(default=512, help_text="The most processes that one sandbox may hold."),
                ),
                (
                    "autonomy",
                    models.CharField(
                        choices=[("observe", "Observe"), ("suggest", "Suggest"), ("act", "Act")],
                        default="observe",
                        help_text="For work that nobody asked for: only record it, look into it and ask, or go ahead on evidence.",
                        max_length=8,
                    ),
                ),
                (
                    "confidence",
                    models.FloatField(
                        default=0.6, help_text="A start of which the Router is less sure is speculative."
                    ),
                ),
                (
                    "notify",
                    models.CharField(
                        blank=True,
                        help_text="The conversation for news with no origin, such as slack:#shop-dev.",
                        max_length=500,
                    ),
                ),
                ("timezone", models.CharField(default="UTC", max_length=64)),
                (
                    "quiet_hours",
                    models.CharField(
                        blank=True,
                        help_text="Such as 22:00-08:00. News that nobody is waiting for is kept until their end.",
                        max_length=11,
                    ),
                ),
                (
                    "digest",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text='Times such as ["09:00"] at which results for `notify` are told together.',
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        blank=True,
                        choices=[("en", "English"), ("zh", "Chinese")],
                        help_text="Of its notices. Empty follows whoever asked.",
                        max_length=2,
                    ),
                ),
                (
                    "approve_lines",
                    models.PositiveIntegerField(
                        blank=True, help_text="A change of more lines than this needs approval.", null=True
                    ),
                ),
                (
                    "approve_paths",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text='A change to these needs approval, such as ["migrations/*"].',
                    ),
                ),
                (
                    "forbid_paths",
                    models.JSONField(blank=True, default=list, help_text="A change to these is sent back."),
                ),
                (
                    "review",
                    models.BooleanField(default=False, help_text="A model with a fresh context judges each change."),
                ),
                (
                    "redact",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Regular expressions for its secrets, which are taken out of all text.",
                    ),
                ),
                (
                    "sources",
                    models.JSONField(
                        blank=True, default=list, help_text="The sites that `fetch` may read. Empty means any."
                    ),
                ),
                (
                    "private_networks",
                    models.JSONField(blank=True, default=list, help_text="Private addresses that `fetch` may reach."),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "Project",
                "verbose_name_plural": "Projects",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("meters", django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None)),
                ("amounts", django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None)),
                (
                    "task_id",
                    models.CharField(blank=True, help_text="With `fence`, the lease that it ends with.", max_length=12),
                ),
                ("fence", models.PositiveIntegerField(default=0)),
                ("expires_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                ("purpose", models.TextField(blank=True, help_text="One sentence on what this Role is for.")),
                ("capability", models.SlugField(default="code", help_text="Its Tasks run in the pool with this name.")),
                ("instructions", models.TextField(blank=True, help_text="Added to the Worker's prompt.")),
                (
                    "model",
                    models.CharField(blank=True, help_text="Empty means the Workers' default model.", max_length=200),
                ),
                (
                    "tools",
                    models.JSONField(
                        blank=True,
                        help_text='{"shell": "approve", …}; a tool that is not named is denied. With null, risk classes decide.',
                        null=True,
                    ),
                ),
                (
                    "network",
                    models.BooleanField(default=False, help_text="Whether its commands can reach the network."),
                ),
                (
                    "labels",
                    models.JSONField(blank=True, default=list, help_text="What its executor must have, such as gpu."),
                ),
                ("input", models.JSONField(blank=True, help_text="A JSON Schema for its Tasks' input.", null=True)),
                ("output", models.JSONField(blank=True, help_text="A JSON Schema for their output.", null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "Role",
                "verbose_name_plural": "Roles",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=tasks.models.ids.new_id,
                        editable=False,
                        max_length=12,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "scope",
                    models.TextField(
                        blank=True, db_default="", default="", editable=False, help_text="Of its maker's token."
                    ),
                ),
                ("person", models.CharField(blank=True, help_text="Whose Quota it counts against.", max_length=200)),
                ("idempotency_key", models.CharField(blank=True, max_length=200)),
                ("goal", models.TextField()),
                (
                    "background",
                    models.TextField(blank=True, help_text="The words that the goal came from, for the Worker."),
                ),
                (
                    "asked",
                    models.BooleanField(default=True, help_text="A person asked for it, and waits for the result."),
                ),
                (
                    "speculative",
                    models.BooleanField(
                        default=False,
                        help_text="It may be unwanted, so it shows nothing until promoted.",
                        verbose_name="Speculative",
                    ),
                ),
                ("priority", models.SmallIntegerField(default=0, help_text="Higher goes first.")),
                ("deadline", models.DateTimeField(blank=True, null=True)),
                ("repo", models.TextField(blank=True)),
                ("setup", models.TextField(blank=True, help_text="Replaces the Project's.")),
                ("checks", models.JSONField(blank=True, default=list, help_text="Its own, besides the Project's.")),
                (
                    "toolchain",
                    models.JSONField(blank=True, default=dict, help_text="What the caller lends from their machine."),
                ),
                (
                    "pull_request",
                    models.BooleanField(default=False, help_text="Its change is wanted as a pull request."),
                ),
                ("no_sandbox", models.BooleanField(default=False)),
                ("max_steps", models.PositiveIntegerField(default=500, help_text="The cap on model calls.")),
                (
                    "max_tokens",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="A cap of its own, besides the Quotas.", null=True
                    ),
                ),
                ("input", models.JSONField(blank=True, null=True)),
                ("output_schema", models.JSONField(blank=True, help_text="Besides its Role's.", null=True)),
                (
                    "timeout",
                    models.PositiveIntegerField(blank=True, help_text="The seconds that each try may take.", null=True),
                ),
                ("retries_left", models.PositiveSmallIntegerField(db_default=0, default=0)),
                (
                    "claims",
                    models.JSONField(
                        blank=True, db_default=[], default=list, help_text="Resources that it needs to itself."
                    ),
                ),
                (
                    "review",
                    models.BooleanField(
                        db_default=False, default=False, help_text="A model with a fresh context judges it."
                    ),
                ),
                ("approve", models.BooleanField(db_default=False, default=False, help_text="A person judges it.")),
                (
                    "understanding",
                    models.JSONField(blank=True, help_text="Constraints, criteria and risks.", null=True),
                ),
                (
                    "bounds",
                    models.JSONField(blank=True, db_default=[], default=list, help_text="The Roles of its ancestors."),
                ),
                (
                    "builds_on",
                    models.JSONField(
                        blank=True, db_default=[], default=list, help_text="Tasks whose files it starts from."
                    ),
                ),
                (
                    "line",
                    models.JSONField(
                        blank=True, help_text="Its files as a commit, for others of its graph.", null=True
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "pending"),
                            ("running", "running"),
                            ("waiting_input", "waiting_input"),
                            ("waiting_approval", "waiting_approval"),
                            ("needs_human", "needs_human"),
                            ("succeeded", "succeeded"),
                            ("failed", "failed"),
                            ("cancelled", "cancelled"),
                        ],
                        default="pending",
                        max_length=20,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                ("reason", models.TextField(blank=True, help_text="Why it is in this state.")),
                ("progress", models.TextField(blank=True, help_text="What its Worker last reported.")),
                (
                    "waiting_for",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("person", "person"),
                            ("event", "event"),
                            ("command", "command"),
                            ("child", "child"),
                            ("resource", "resource"),
                            ("effect", "effect"),
                            ("machine", "machine"),
                            ("time", "time"),
                            ("quota", "quota"),
                        ],
                        max_length=20,
                    ),
                ),
                ("wake_at", models.DateTimeField(blank=True, null=True)),
                (
                    "spoken_to",
                    models.BooleanField(default=False, help_text="A person waits for it, so it goes before new work."),
                ),
                ("fence", models.PositiveIntegerField(default=0, help_text="The number of its latest lease.")),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                (
                    "tries",
                    models.PositiveSmallIntegerField(default=0, help_text="Leases taken since a Step was last stored."),
                ),
                ("last_step", models.PositiveIntegerField(default=0)),
                (
                    "opened",
                    models.BooleanField(default=False, help_text="It has had a workspace, so a command may have run."),
                ),
                (
                    "files_in_place",
                    models.BooleanField(default=False, help_text="A Worker saw its workspace made on its executor."),
                ),
                ("model", models.CharField(blank=True, help_text="Replaces its Role's.", max_length=200)),
                (
                    "taken_over_by",
                    models.CharField(blank=True, help_text="Who waits to be handed its files.", max_length=200),
                ),
                (
                    "rolling_back",
                    models.JSONField(blank=True, help_text="Where its next Worker must first go back to.", null=True),
                ),
                ("base_commit", models.CharField(blank=True, max_length=64)),
                ("model_calls", models.PositiveIntegerField(default=0)),
                ("prompt_tokens", models.PositiveBigIntegerField(default=0)),
                ("completion_tokens", models.PositiveBigIntegerField(default=0)),
                ("cached_tokens", models.PositiveBigIntegerField(default=0)),
                (
                    "cost",
                    models.DecimalField(
                        blank=True,
                        decimal_places=8,
                        default=0,
                        help_text="In US dollars; empty if unknown.",
                        max_digits=16,
                        null=True,
                    ),
                ),
                ("result", models.TextField(blank=True)),
                ("output", models.JSONField(blank=True, null=True)),
                (
                    "verified",
                    models.BooleanField(
                        default=False,
                        help_text="Checks ran on the result, and passed.",
                        verbose_name="Proved by checks",
                    ),
                ),
                (
                    "account",
                    models.JSONField(
                        blank=True, help_text="Its decisions, findings, and what is unverified.", null=True
                    ),
                ),
                ("evidence", models.JSONField(blank=True, null=True)),
                ("branch", models.CharField(blank=True, max_length=200)),
                ("head_commit", models.CharField(blank=True, max_length=64)),
                ("merged", models.BooleanField(default=False)),
                (
                    "accepted",
                    models.BooleanField(
                        blank=True, help_text="A person accepted its result, or sent it back.", null=True
                    ),
                ),
                (
                    "indexed",
                    models.BooleanField(db_default=True, default=True, help_text="`recall` knows its latest result."),
                ),
                (
                    "fingerprint",
                    models.CharField(blank=True, db_default="", help_text="Of its goal and inputs.", max_length=64),
                ),
                (
                    "tallied",
                    models.BooleanField(
                        default=False, help_text="Its Tally is up to date. Clear this to have it made anew."
                    ),
                ),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "updated_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), help_text="When its status last changed."
                    ),
                ),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tasks",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "Task",
                "verbose_name_plural": "Tasks",
            },
        ),
        migrations.CreateModel(
            name="ToolServer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=24, unique=True, verbose_name="Name")),
                (
                    "kind",
                    models.CharField(
                        choices=[("mcp", "MCP"), ("searxng", "SearXNG"), ("brave", "Brave Search")],
                        default="mcp",
                        max_length=16,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "command",
                    models.TextField(
                        blank=True, help_text="Starts a server that speaks over stdio. No shell reads it."
                    ),
                ),
                ("url", models.CharField(blank=True, max_length=500)),
                (
                    "projects",
                    models.JSONField(blank=True, default=list, help_text="The names of those that may use it, or all."),
                ),
                (
                    "only",
                    models.JSONField(
                        blank=True, default=list, help_text="Patterns for the tools to offer. Empty means all."
                    ),
                ),
                (
                    "risks",
                    models.JSONField(
                        blank=True, default=dict, help_text="By a tool's name or a pattern. The rest are outward."
                    ),
                ),
                ("timeout", models.PositiveIntegerField(default=60, help_text="Seconds for one call.")),
                (
                    "sealed",
                    models.TextField(
                        blank=True, editable=False, help_text="Its key, variables and headers, encrypted."
                    ),
                ),
                (
                    "listing",
                    models.JSONField(
                        blank=True, editable=False, help_text="Its tools, once it has been asked.", null=True
                    ),
                ),
                ("asked_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "error",
                    models.TextField(
                        blank=True, editable=False, help_text="Why it gave no listing when it was last asked."
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "tool server",
                "verbose_name_plural": "Tool servers",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Word",
            fields=[
                ("word", models.TextField(primary_key=True, serialize=False)),
                ("count", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, verbose_name="Name")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "scope",
                    models.TextField(
                        blank=True,
                        editable=False,
                        help_text="Empty for all of its owner's rights.",
                        verbose_name="Scope",
                    ),
                ),
                ("expires_at", models.DateTimeField(blank=True, editable=False, null=True, verbose_name="Expires")),
                (
                    "used_at",
                    models.DateTimeField(
                        blank=True, editable=False, help_text="To the minute.", null=True, verbose_name="Last used"
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False, verbose_name="Since"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="Owner",
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "verbose_name_plural": "API tokens",
            },
        ),
        migrations.CreateModel(
            name="Effect",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "marker",
                    models.CharField(
                        default=tasks.models.ids.new_id,
                        editable=False,
                        help_text="By which the service can be asked for it.",
                        max_length=12,
                        unique=True,
                    ),
                ),
                (
                    "key",
                    models.CharField(help_text="The same key again is the same Effect.", max_length=200, unique=True),
                ),
                ("kind", models.CharField(max_length=64)),
                ("channel", models.CharField(max_length=64)),
                ("conversation", models.CharField(blank=True, max_length=500)),
                ("place", models.CharField(blank=True, max_length=500)),
                ("payload", models.JSONField()),
                ("private", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("unknown", "Unknown"),
                            ("dropped", "Dropped"),
                        ],
                        default="pending",
                        max_length=8,
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="When to try; during a try, when its lease runs out.",
                    ),
                ),
                ("tries", models.PositiveIntegerField(default=0)),
                (
                    "unclear",
                    models.BooleanField(default=False, help_text="An earlier try may have reached the service."),
                ),
                ("error", models.TextField(blank=True)),
                (
                    "external_id",
                    models.CharField(blank=True, help_text="The service's own name for what was made.", max_length=500),
                ),
                ("result", models.JSONField(blank=True, default=dict)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("done_at", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        help_text="Whom it answers.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.project",
                    ),
                ),
            ],
            options={
                "verbose_name": "Effect",
                "verbose_name_plural": "Effects",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(max_length=64)),
                (
                    "key",
                    models.TextField(help_text="The source's own name for it. The same key again is the same Event."),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("kind", models.CharField(max_length=100)),
                ("priority", models.SmallIntegerField(default=0)),
                ("time", models.DateTimeField(help_text="When it happened.")),
                ("text", models.TextField(blank=True)),
                ("payload", models.JSONField(blank=True, default=dict)),
                ("author", models.CharField(max_length=200)),
                (
                    "account",
                    models.CharField(
                        blank=True, help_text="The source's id for the author, if it is proved.", max_length=320
                    ),
                ),
                (
                    "scope",
                    models.TextField(
                        blank=True, db_default="", default="", editable=False, help_text="Of the author's token."
                    ),
                ),
                (
                    "granted",
                    models.PositiveSmallIntegerField(
                        default=0, help_text="The author's level by the source's own word."
                    ),
                ),
                ("bot", models.BooleanField(default=False, verbose_name="A bot")),
                ("own", models.BooleanField(default=False, help_text="The agent's own message, come back.")),
                (
                    "addressed",
                    models.BooleanField(
                        default=False, help_text="It was said to the agent.", verbose_name="Said to the agent"
                    ),
                ),
                ("private", models.BooleanField(default=False)),
                ("subject", models.CharField(blank=True, help_text="The thing that it is about.", max_length=500)),
                (
                    "conversation",
                    models.CharField(blank=True, help_text="The place in which to answer.", max_length=500),
                ),
                (
                    "place",
                    models.CharField(
                        blank=True, help_text="Where in the conversation, such as a chat's thread.", max_length=500
                    ),
                ),
                ("reply_to", models.TextField(blank=True, help_text="The key of the message that it answers.")),
                (
                    "closes",
                    models.CharField(
                        blank=True, help_text="Its subject was `merged`, or `closed` unmerged.", max_length=8
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("echo", "Echo"),
                            ("not_allowed", "Not Allowed"),
                            ("ignored", "Ignored"),
                            ("observed", "Observed"),
                            ("debounced", "Debounced"),
                            ("replied", "Replied"),
                            ("started", "Started"),
                            ("speculated", "Speculated"),
                            ("followed_up", "Followed Up"),
                            ("delivered", "Delivered"),
                            ("forwarded", "Forwarded"),
                            ("cancelled", "Cancelled"),
                            ("paused", "Paused"),
                            ("resumed", "Resumed"),
                            ("obeyed", "Obeyed"),
                            ("closed", "Closed"),
                            ("unjudged", "Unjudged"),
                        ],
                        max_length=16,
                        null=True,
                    ),
                ),
                (
                    "reason",
                    models.TextField(blank=True, help_text="Why; before a verdict, what went wrong in the last try."),
                ),
                (
                    "group",
                    models.CharField(blank=True, help_text="Its Rule debounces those of one group.", max_length=500),
                ),
                (
                    "handed_back",
                    models.JSONField(blank=True, help_text="The Task that handed it back, and why.", null=True),
                ),
                ("raw", models.BooleanField(default=False, help_text="Its channel has yet to look up the rest.")),
                ("due_at", models.DateTimeField(blank=True, null=True)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("claim", models.CharField(blank=True, editable=False, max_length=32)),
                ("claimed_until", models.DateTimeField(blank=True, editable=False, null=True)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "indexed",
                    models.BooleanField(db_default=False, default=False, help_text="`recall` knows it as it now is."),
                ),
                ("decided_at", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="tasks.project",
                    ),
                ),
            ],
            options={
                "verbose_name": "Event",
                "verbose_name_plural": "Events",
            },
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("file", models.FileField(upload_to="")),
                ("size", models.PositiveBigIntegerField()),
                (
                    "event",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="attachments", to="tasks.event"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LinkCode",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Machine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                (
                    "digest",
                    models.CharField(
                        blank=True, db_index=True, help_text="Of its token; empty once revoked.", max_length=64
                    ),
                ),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="machines",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("projects", models.ManyToManyField(blank=True, related_name="+", to="tasks.project")),
            ],
            options={
                "verbose_name": "Machine",
                "verbose_name_plural": "Machines",
            },
        ),
        migrations.CreateModel(
            name="Executor",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False, verbose_name="Name")),
                ("url", models.URLField(blank=True, verbose_name="Address")),
                ("labels", models.JSONField(blank=True, default=list, verbose_name="Labels")),
                ("version", models.PositiveSmallIntegerField(default=1, verbose_name="Protocol")),
                (
                    "network",
                    models.BooleanField(
                        blank=True, help_text="Whether a pod has a way out; empty for others.", null=True
                    ),
                ),
                ("serves", models.CharField(blank=True, max_length=64, verbose_name="Task")),
                (
                    "isolation",
                    models.CharField(
                        choices=[("none", "None"), ("pod", "Pod"), ("bubblewrap", "Bubblewrap")],
                        max_length=16,
                        verbose_name="Isolation",
                    ),
                ),
                (
                    "problem",
                    models.TextField(blank=True, help_text="Why it cannot start a sandbox.", verbose_name="Problem"),
                ),
                ("seen_at", models.DateTimeField(verbose_name="Last seen")),
                (
                    "machine",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="executor",
                        to="tasks.machine",
                    ),
                ),
            ],
            options={
                "verbose_name": "Executor",
                "verbose_name_plural": "Executors",
            },
        ),
        migrations.CreateModel(
            name="Meter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "scope",
                    models.CharField(
                        choices=[("task", "Task"), ("role", "Role"), ("project", "Project"), ("user", "User")],
                        max_length=8,
                    ),
                ),
                ("name", models.CharField(max_length=150)),
                (
                    "period",
                    models.CharField(
                        choices=[
                            ("minute", "Minute"),
                            ("hour", "Hour"),
                            ("day", "Day"),
                            ("week", "Week"),
                            ("month", "Month"),
                            ("ever", "Ever"),
                        ],
                        max_length=8,
                    ),
                ),
                ("measure", models.CharField(max_length=80)),
                ("starts", models.DateTimeField()),
                ("used", models.FloatField(default=0)),
                ("held", models.FloatField(default=0, help_text="Reserved for calls that are under way.")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("scope", "period", "starts", "name", "measure"), name="one_meter_for_a_measure"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Overhead",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hour", models.DateTimeField()),
                (
                    "project",
                    models.CharField(
                        blank=True, help_text="Its name; empty for calls that served none.", max_length=64
                    ),
                ),
                ("router_tokens", models.FloatField(default=0)),
                ("router_cost", models.FloatField(default=0)),
                ("router_unpriced", models.IntegerField(default=0)),
                ("watchdog_tokens", models.FloatField(default=0)),
                ("watchdog_cost", models.FloatField(default=0)),
                ("watchdog_unpriced", models.IntegerField(default=0)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("hour", "project"), name="one_overhead_for_an_hour")],
            },
        ),
        migrations.CreateModel(
            name="Platform",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False)),
                (
                    "stamp",
                    models.UUIDField(
                        default=uuid.uuid4, help_text="It changes with the configuration, so copies can be kept."
                    ),
                ),
                ("paused_by", models.CharField(blank=True, help_text="Who has paused everything.", max_length=200)),
                ("pause_reason", models.TextField(blank=True)),
                ("paused_at", models.DateTimeField(blank=True, null=True)),
                (
                    "scanned_at",
                    models.DateTimeField(blank=True, help_text="When the Watchdog last finished a scan.", null=True),
                ),
            ],
            options={
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_platform")],
            },
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reference", models.CharField(help_text="Such as task:ID.", max_length=100, unique=True)),
                (
                    "private_to",
                    models.CharField(blank=True, help_text="The one conversation that may see it.", max_length=600),
                ),
                ("author", models.CharField(blank=True, max_length=200)),
                ("text", models.TextField()),
                ("words", django.contrib.postgres.search.SearchVectorField()),
                ("time", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Empty means all.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tasks.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                ("kind", models.CharField(max_length=64)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "sealed",
                    models.TextField(editable=False, help_text="Its settings, credentials among them, encrypted."),
                ),
                (
                    "state",
                    models.JSONField(blank=True, default=dict, editable=False, help_text="Where polling left off."),
                ),
                (
                    "poll_at",
                    models.DateTimeField(
                        blank=True, editable=False, help_text="Or when a poll's lease runs out.", null=True
                    ),
                ),
                (
                    "error",
                    models.TextField(
                        blank=True, editable=False, help_text="What went wrong when it last polled or listened."
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="channels", to="tasks.project"
                    ),
                ),
            ],
            options={
                "verbose_name": "channel",
                "verbose_name_plural": "Channels",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Alarm",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=32)),
                (
                    "about",
                    models.CharField(blank=True, help_text="The queue, model, channel or Approval.", max_length=200),
                ),
                ("text", models.TextField(help_text="What is wrong, and what to do.")),
                ("raised_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("cleared_at", models.DateTimeField(blank=True, null=True)),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Quota",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "scope",
                    models.CharField(
                        choices=[("task", "Task"), ("role", "Role"), ("project", "Project"), ("user", "User")],
                        max_length=8,
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        blank=True,
                        help_text="One Role, Project or person. Empty means each that has none of its own.",
                        max_length=150,
                    ),
                ),
                (
                    "period",
                    models.CharField(
                        choices=[
                            ("minute", "Minute"),
                            ("hour", "Hour"),
                            ("day", "Day"),
                            ("week", "Week"),
                            ("month", "Month"),
                            ("ever", "Ever"),
                        ],
                        default="ever",
                        help_text="By the calendar, in UTC.",
                        max_length=8,
                    ),
                ),
                ("tokens", models.PositiveBigIntegerField(blank=True, null=True)),
                ("cost", models.FloatField(blank=True, help_text="In US dollars.", null=True)),
                ("concurrent", models.PositiveIntegerField(blank=True, help_text="Tasks that run at once.", null=True)),
                (
                    "calls",
                    models.JSONField(
                        blank=True, default=dict, help_text='Calls of each tool, such as {"comment": 20}.'
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "Quota",
                "verbose_name_plural": "Quotas",
                "ordering": ["scope", "name", "period"],
                "constraints": [
                    models.UniqueConstraint(fields=("scope", "name", "period"), name="one_quota_for_a_period")
                ],
            },
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                ("order", models.IntegerField(default=0, help_text="Lower is tried first; among equals, the older.")),
                ("enabled", models.BooleanField(default=True)),
                (
                    "when",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Conditions on channel, kind, author, text and payload. All must hold.",
                    ),
                ),
                (
                    "then",
                    models.CharField(
                        choices=[("ignore", "Ignore"), ("start", "Start"), ("ask", "Ask")],
                        help_text="`ask` leaves it to the Router, with `instructions`.",
                        max_length=8,
                    ),
                ),
                (
                    "instructions",
                    models.TextField(
                        blank=True, help_text="For `start`, the goal; for `ask`, what the Router should know."
                    ),
                ),
                ("priority", models.SmallIntegerField(default=0)),
                (
                    "confidence",
                    models.FloatField(blank=True, help_text="For `ask`: replaces the Project's threshold.", null=True),
                ),
                (
                    "debounce",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="An Event within this many seconds of the one before joins that one's Task.",
                    ),
                ),
                (
                    "group_by",
                    models.CharField(
                        blank=True,
                        help_text="Debounce apart for each `subject`, or each value of a payload field.",
                        max_length=200,
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty means the Event's own.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rules",
                        to="tasks.project",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rules",
                        to="tasks.role",
                    ),
                ),
            ],
            options={
                "verbose_name": "Rule",
                "verbose_name_plural": "Rules",
                "ordering": ["order", "id"],
            },
        ),
        migrations.AddField(
            model_name="event",
            name="rule",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="events",
                to="tasks.rule",
            ),
        ),
        migrations.CreateModel(
            name="SharedDocument",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, verbose_name="Name")),
                ("text", models.TextField(blank=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "project",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty means all.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="documents",
                        to="tasks.project",
                    ),
                ),
            ],
            options={
                "verbose_name": "document",
                "verbose_name_plural": "Documents",
                "ordering": ["name", "id"],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField(blank=True)),
                ("author", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "document",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="tasks.shareddocument"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="tally",
                        serialize=False,
                        to="tasks.task",
                    ),
                ),
                ("hour", models.DateTimeField(db_index=True, help_text="In which it ended.")),
                (
                    "wanted",
                    models.SmallIntegerField(default=0, help_text="1, unless it ended while still speculative."),
                ),
                ("succeeded", models.SmallIntegerField(default=0)),
                ("verified", models.SmallIntegerField(default=0)),
                ("is_retry", models.SmallIntegerField(default=0)),
                ("started", models.SmallIntegerField(default=0)),
                ("unpriced", models.SmallIntegerField(default=0)),
                ("watchdog_interventions", models.IntegerField(default=0)),
                ("human_interventions", models.IntegerField(default=0)),
                ("interruptions", models.IntegerField(default=0)),
                ("approvals", models.IntegerField(default=0)),
                ("losses", models.IntegerField(default=0, help_text="Times that it lost its Worker.")),
                ("recoveries", models.IntegerField(default=0)),
                ("model_retries", models.IntegerField(default=0)),
                ("tool_calls", models.IntegerField(default=0)),
                ("input_errors", models.IntegerField(default=0)),
                ("tool_errors", models.IntegerField(default=0)),
                ("environment_errors", models.IntegerField(default=0)),
                ("permission_errors", models.IntegerField(default=0)),
                ("start_seconds", models.FloatField(default=0)),
                ("finish_seconds", models.FloatField(default=0, help_text="0 unless it succeeded.")),
                ("unaided_seconds", models.FloatField(default=0)),
                ("stall_seconds", models.FloatField(default=0)),
                ("recovery_seconds", models.FloatField(default=0)),
                ("approval_seconds", models.FloatField(default=0)),
                ("tokens", models.FloatField(default=0)),
                ("cost", models.FloatField(default=0, help_text="0 if it is unpriced.")),
            ],
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="watch",
                        serialize=False,
                        to="tasks.task",
                    ),
                ),
                ("step", models.PositiveIntegerField(default=0)),
                ("judged_step", models.PositiveIntegerField(default=0)),
                ("busy_until", models.DateTimeField(blank=True, help_text="A scan is looking at it.", null=True)),
            ],
        ),
        migrations.AddField(
            model_name="task",
            name="executor",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="tasks.executor",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="follows",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="follow_ups",
                to="tasks.task",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="last_heard",
            field=models.ForeignKey(
                blank=True,
                help_text="Where a person last spoke to it.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="tasks.event",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="machine",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="tasks",
                to="tasks.machine",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="origin",
            field=models.ForeignKey(
                blank=True,
                help_text="The Event that it came from.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="tasks.event",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="parent",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="children",
                to="tasks.task",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="tasks.project"
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="retry_of",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="retries",
                to="tasks.task",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="role",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="tasks.role", verbose_name="Role"
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="root",
            field=models.ForeignKey(
                blank=True,
                help_text="Its first ancestor.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="family",
                to="tasks.task",
            ),
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.CharField(max_length=500)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="subscriptions", to="tasks.task"
                    ),
                ),
            ],
            options={
                "verbose_name": "Subscription",
                "verbose_name_plural": "Subscriptions",
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("brief", "Brief"),
                            ("reply", "Reply"),
                            ("result", "Result"),
                            ("message", "Message"),
                            ("note", "Note"),
                            ("check", "Check"),
                            ("wait", "Wait"),
                            ("base", "Base"),
                            ("roll_back", "Roll Back"),
                            ("fold", "Fold"),
                        ],
                        max_length=16,
                    ),
                ),
                ("data", models.JSONField()),
                ("fence", models.PositiveIntegerField(help_text="The lease that wrote it.")),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="tasks.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PullRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.CharField(db_index=True, max_length=500)),
                ("url", models.URLField(max_length=1000)),
                ("number", models.PositiveIntegerField()),
                (
                    "head",
                    models.CharField(help_text="The latest commit of its branch that the Task knows.", max_length=64),
                ),
                ("tree", models.CharField(help_text="That commit's tree.", max_length=64)),
                (
                    "answered",
                    models.PositiveIntegerField(
                        default=0, help_text="The Step at which the Task last finished a round."
                    ),
                ),
                (
                    "bot_rounds",
                    models.PositiveSmallIntegerField(default=0, help_text="Rounds in a row that only bots asked for."),
                ),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="pull", to="tasks.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("acknowledgement", "Acknowledgement"),
                            ("answer", "Answer"),
                            ("question", "Question"),
                            ("result", "Result"),
                            ("failure", "Failure"),
                            ("stuck", "Stuck"),
                            ("approval", "Approval"),
                            ("undelivered", "Undelivered"),
                        ],
                        max_length=16,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=0, help_text="The Task's, when this was news.")),
                ("text", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[("new", "New"), ("waiting", "Waiting"), ("told", "Told"), ("dropped", "Dropped")],
                        default="new",
                        max_length=8,
                    ),
                ),
                ("reason", models.TextField(blank=True, help_text="Why it was dropped.")),
                ("channel", models.CharField(blank=True, max_length=64)),
                ("conversation", models.CharField(blank=True, max_length=500)),
                ("place", models.CharField(blank=True, max_length=500)),
                ("due_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "approval",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="tasks.approval",
                    ),
                ),
                (
                    "effect",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="tasks.effect",
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        blank=True,
                        help_text="What it answers.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="tasks.event",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.project",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="tasks.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "Notice",
                "verbose_name_plural": "Notices",
            },
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=80)),
                ("spec", models.JSONField(help_text="A NodeSpec.")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=16,
                    ),
                ),
                (
                    "group",
                    models.CharField(blank=True, help_text="The node whose fan-out it is one of.", max_length=80),
                ),
                ("item", models.JSONField(blank=True, null=True)),
                ("output", models.JSONField(blank=True, null=True)),
                ("summary", models.TextField(blank=True, help_text="Its result, or why it failed.")),
                ("round", models.PositiveSmallIntegerField(default=1)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("feedback", models.TextField(blank=True, help_text="Why it is being redone.")),
                (
                    "reworks",
                    models.JSONField(blank=True, default=list, help_text="Earlier Tasks whose files it starts from."),
                ),
                ("told", models.BooleanField(default=False, help_text="Its parent has heard how it ended.")),
                ("merged", models.BooleanField(default=False, help_text="Its parent has its files.")),
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="nodes",
                        to="tasks.task",
                    ),
                ),
                (
                    "task",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="node",
                        to="tasks.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("person", "Person"),
                            ("bot", "Bot"),
                            ("command", "Command"),
                            ("resumed", "Resumed"),
                            ("promoted", "Promoted"),
                            ("merged", "Merged"),
                            ("nudge", "Nudge"),
                            ("children", "Children"),
                        ],
                        max_length=16,
                    ),
                ),
                ("sender", models.CharField(max_length=200)),
                (
                    "scope",
                    models.TextField(
                        blank=True, db_default="", default="", editable=False, help_text="Of the sender's token."
                    ),
                ),
                ("text", models.TextField(blank=True)),
                ("data", models.JSONField(blank=True, default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("delivered", "Delivered"),
                            ("undelivered", "Undelivered"),
                            ("handed_back", "Handed Back"),
                        ],
                        default="waiting",
                        max_length=16,
                    ),
                ),
                (
                    "step",
                    models.PositiveIntegerField(
                        blank=True, help_text="The Step that took it into the history.", null=True
                    ),
                ),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "event",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="messages",
                        to="tasks.event",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="inbox", to="tasks.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "level",
                    models.CharField(
                        choices=[("task", "Task"), ("project", "Project"), ("organisation", "Organisation")],
                        max_length=16,
                        verbose_name="Level",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("fact", "Fact"),
                            ("preference", "Preference"),
                            ("decision", "Decision"),
                            ("note", "Note"),
                        ],
                        max_length=16,
                        verbose_name="Kind",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("active", "In use"), ("review", "Waits for review"), ("superseded", "Superseded")],
                        max_length=16,
                        verbose_name="State",
                    ),
                ),
                ("text", models.TextField(verbose_name="Text")),
                ("rejected", models.TextField(blank=True, verbose_name="Alternatives rejected")),
                ("author", models.CharField(max_length=200, verbose_name="Author")),
                (
                    "private_to",
                    models.CharField(blank=True, help_text="The one conversation that may see it.", max_length=600),
                ),
                ("confirmed", models.BooleanField(default=False, help_text="A person wrote or approved it.")),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                (
                    "contradicts",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="contradictions",
                        to="tasks.memory",
                    ),
                ),
                (
                    "replaces",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="replacements",
                        to="tasks.memory",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        help_text="Where it was learnt.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="memories",
                        to="tasks.project",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="memories",
                        to="tasks.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "Memory",
                "verbose_name_plural": "Memory",
            },
        ),
        migrations.CreateModel(
            name="Intervention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("nudge", "Nudge"),
                            ("replan", "Replan"),
                            ("restart", "Restart"),
                            ("roll_back", "Roll Back"),
                            ("escalate", "Escalate"),
                        ],
                        max_length=16,
                    ),
                ),
                ("finding", models.CharField(help_text="The detector, or the judge's verdict.", max_length=32)),
                (
                    "cause",
                    models.CharField(
                        help_text="Where the fault lies: environment, tool, input or plan.", max_length=16
                    ),
                ),
                ("text", models.TextField(help_text="What was seen, in plain words.")),
                ("step", models.PositiveIntegerField(help_text="The Task's latest Step at the time.")),
                ("since", models.PositiveIntegerField(default=0, help_text="The last Step before the trouble began.")),
                ("helped", models.BooleanField(blank=True, help_text="Empty until that is known.", null=True)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="interventions", to="tasks.task"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="task",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="events",
                to="tasks.task",
            ),
        ),
        migrations.AddField(
            model_name="effect",
            name="task",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="effects",
                to="tasks.task",
            ),
        ),
        migrations.CreateModel(
            name="Command",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("call_id", models.CharField(max_length=64)),
                ("command", models.TextField(verbose_name="Command")),
                ("exit_code", models.IntegerField(blank=True, null=True, verbose_name="Exit code")),
                (
                    "stopped",
                    models.TextField(
                        blank=True, help_text="Why it did not end by itself.", verbose_name="Why it was stopped"
                    ),
                ),
                (
                    "started_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="Started"),
                ),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="Ended at")),
                (
                    "executor",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="commands",
                        to="tasks.executor",
                        verbose_name="Executor",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="commands",
                        to="tasks.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "Command",
                "verbose_name_plural": "Commands",
            },
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "within",
                    models.CharField(
                        help_text="Its Project, or the ancestor that holds it for its children.", max_length=32
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                (
                    "task",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tasks.task"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("step", models.PositiveIntegerField(help_text="It holds the work of all Steps up to this one.")),
                (
                    "base",
                    models.CharField(blank=True, help_text="The commit on which its chain builds.", max_length=64),
                ),
                ("tree", models.CharField(max_length=64)),
                ("pack", models.FileField(upload_to="")),
                ("size", models.PositiveBigIntegerField()),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="checkpoints", to="tasks.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "project",
                    models.TextField(
                        db_default="",
                        default="",
                        help_text="Its Task's, or else the one that `detail` names.",
                        verbose_name="Project",
                    ),
                ),
                ("actor", models.CharField(max_length=200, verbose_name="Actor")),
                ("action", models.CharField(max_length=100, verbose_name="Action")),
                ("detail", models.JSONField(default=dict)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="When"),
                ),
                (
                    "words",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Func(
                            models.Func(
                                models.Func(
                                    models.Func(
                                        models.F("actor"),
                                        models.F("action"),
                                        django.db.models.functions.text.Left(
                                            django.db.models.functions.comparison.Cast("detail", models.TextField()),
                                            20000,
                                        ),
                                        arg_joiner=" || ' ' || ",
                                        output_field=models.TextField(),
                                        template="(%(expressions)s)",
                                    ),
                                    models.Value("\\\\[nrt]|[!-/:-@[-`{-~\\u3000-\\u303f\\uff00-\\uff20]"),
                                    models.Value(" "),
                                    models.Value("g"),
                                    function="regexp_replace",
                                    output_field=models.TextField(),
                                ),
                                models.Value("[\\u3040-\\u9fff]"),
                                models.Value(" \\& "),
                                models.Value("g"),
                                function="regexp_replace",
                                output_field=models.TextField(),
                            ),
                            function="to_tsvector",
                            output_field=django.contrib.postgres.search.SearchVectorField(),
                            template="%(function)s('simple', %(expressions)s)",
                        ),
                        output_field=django.contrib.postgres.search.SearchVectorField(),
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="audit",
                        to="tasks.task",
                    ),
                ),
            ],
            options={
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit log",
            },
        ),
        migrations.CreateModel(
            name="Artifact",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("file", "File"),
                            ("archive", "Archive"),
                            ("diff", "Diff"),
                            ("attachment", "Attachment"),
                            ("output", "Output"),
                        ],
                        max_length=16,
                    ),
                ),
                ("name", models.TextField(help_text="For a file, its path in the workspace.")),
                ("file", models.FileField(upload_to="")),
                ("size", models.PositiveBigIntegerField()),
                ("executable", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="artifacts", to="tasks.task"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="task",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="approvals", to="tasks.task"
            ),
        ),
        migrations.CreateModel(
            name="Thread",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=tasks.models.ids.new_id,
                        editable=False,
                        max_length=12,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("title", models.CharField(max_length=200)),
                (
                    "private",
                    models.BooleanField(
                        default=False, help_text="It began in a private conversation.", verbose_name="Private"
                    ),
                ),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "merged_into",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.thread",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="threads", to="tasks.project"
                    ),
                ),
            ],
            options={
                "verbose_name": "Thread",
                "verbose_name_plural": "Threads",
            },
        ),
        migrations.AddField(
            model_name="task",
            name="thread",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="tasks.thread"
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="thread",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="events",
                to="tasks.thread",
            ),
        ),
        migrations.AddField(
            model_name="effect",
            name="thread",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="effects",
                to="tasks.thread",
            ),
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=500)),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="aliases", to="tasks.thread"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                ("purpose", models.TextField(blank=True, help_text="One sentence, which the Router reads.")),
                ("input", models.JSONField(blank=True, help_text="A JSON Schema.", null=True)),
                ("nodes", models.JSONField(default=list)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        help_text="No node may have more than it.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.role",
                    ),
                ),
            ],
            options={
                "verbose_name": "Workflow",
                "verbose_name_plural": "Workflows",
                "ordering": ["name"],
            },
        ),
        migrations.AddField(
            model_name="task",
            name="workflow",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="tasks.workflow",
            ),
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(allow_unicode=True, max_length=64, unique=True, verbose_name="Name")),
                ("cron", models.CharField(help_text="Five fields, such as 0 9 * * MON-FRI.", max_length=200)),
                ("timezone", models.CharField(default="UTC", max_length=64)),
                ("goal", models.TextField()),
                ("enabled", models.BooleanField(default=True)),
                (
                    "scope",
                    models.TextField(
                        blank=True, db_default="", default="", editable=False, help_text="Of its maker's token."
                    ),
                ),
                ("next_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        blank=True,
                        help_text="The request that it came from. Results go there, and each run has its author's rights.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.event",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="schedules", to="tasks.project"
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="schedules",
                        to="tasks.role",
                    ),
                ),
                (
                    "last_task",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="tasks.task",
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tasks.workflow",
                    ),
                ),
            ],
            options={
                "verbose_name": "schedule",
                "verbose_name_plural": "Schedules",
                "ordering": ["name"],
            },
        ),
        migrations.AddField(
            model_name="rule",
            name="workflow",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="tasks.workflow",
            ),
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="The service's own id for them, as an Event's `account` shows it.",
                        max_length=320,
                        verbose_name="Name",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False, verbose_name="Since"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="accounts",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="Person",
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="accounts",
                        to="tasks.channel",
                        verbose_name="Channel",
                    ),
                ),
            ],
            options={
                "verbose_name": "Account",
                "verbose_name_plural": "Accounts",
                "constraints": [models.UniqueConstraint(fields=("channel", "name"), name="one_person_for_an_account")],
            },
        ),
        migrations.CreateModel(
            name="Link",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.CharField(max_length=500)),
                (
                    "passage",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="links", to="tasks.passage"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["target", "-passage"], name="link_by_target")],
            },
        ),
        migrations.AddIndex(
            model_name="passage",
            index=django.contrib.postgres.indexes.GinIndex(
                fields=["words"], gin_pending_list_limit=256, name="passage_words"
            ),
        ),
        migrations.AddConstraint(
            model_name="alarm",
            constraint=models.UniqueConstraint(
                condition=models.Q(("cleared_at", None)), fields=("kind", "about"), name="one_open_alarm"
            ),
        ),
        migrations.AddConstraint(
            model_name="shareddocument",
            constraint=models.UniqueConstraint(
                fields=("project", "name"), name="one_document_for_a_name", nulls_distinct=False
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="project",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tasks.project"
            ),
        ),
        migrations.AddField(
            model_name="tally",
            name="role",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tasks.role"
            ),
        ),
        migrations.AddConstraint(
            model_name="subscription",
            constraint=models.UniqueConstraint(fields=("subject", "task"), name="one_subscription_for_a_subject"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("task", "number"), name="one_step_for_a_number"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="step",
            trigger=pgtrigger.compiler.Trigger(
                name="never_rewritten",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="2d084308e7c77ec5052119a46a246acf0a1c0efd",
                    operation="UPDATE",
                    pgid="pgtrigger_never_rewritten_4a5b1",
                    table="tasks_step",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("state__in", ["new", "waiting"])), fields=["due_at"], name="notice_open"
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["conversation", "created_at"], name="notice_by_conversation"),
        ),
        migrations.AddIndex(
            model_name="node",
            index=models.Index(condition=models.Q(("state", "running")), fields=["parent"], name="node_running"),
        ),
        migrations.AddConstraint(
            model_name="node",
            constraint=models.UniqueConstraint(fields=("parent", "key"), name="one_node_for_a_key"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(condition=models.Q(("state", "waiting")), fields=["task"], name="inbox_waiting"),
        ),
        migrations.AddIndex(
            model_name="intervention",
            index=models.Index(condition=models.Q(("helped", None)), fields=["task"], name="intervention_open"),
        ),
        migrations.AddIndex(
            model_name="command",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["executor", "task"], name="command_open"
            ),
        ),
        migrations.AddConstraint(
            model_name="command",
            constraint=models.UniqueConstraint(fields=("task", "call_id"), name="one_command_for_a_call"),
        ),
        migrations.AddConstraint(
            model_name="claim",
            constraint=models.UniqueConstraint(fields=("within", "name"), name="one_holder_for_a_resource"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["created_at", "id"], name="audit_by_age"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["project", "created_at"], name="audit_by_project"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["actor", "created_at"], name="audit_by_actor"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["action", "created_at"], name="audit_by_action"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=django.contrib.postgres.indexes.GinIndex(fields=["words"], name="audit_by_words"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="auditentry",
            trigger=pgtrigger.compiler.Trigger(
                name="placed",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n                    NEW.project := COALESCE(\n                        (SELECT p.name FROM tasks_task t JOIN tasks_project p ON p.id = t.project_id\n                         WHERE t.id = NEW.task_id),\n                        NEW.detail ->> 'project',\n                        ''\n                    );\n                    RETURN NEW;\n                ",
                    hash="522377ea7cb08b56eeade8c0510acff4a49443b0",
                    operation="INSERT",
                    pgid="pgtrigger_placed_de8cc",
                    table="tasks_auditentry",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="auditentry",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="7190a338f2f24177690025541a761f80a8c82ac7",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_8efc3",
                    table="tasks_auditentry",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="auditentry",
            trigger=pgtrigger.compiler.Trigger(
                name="never_emptied",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'The audit log cannot be emptied';",
                    hash="72cd537cd7488d63dedfd61f6a6e5ed30162b6bf",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_never_emptied_beea6",
                    table="tasks_auditentry",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["expires_at"], name="approval_pending"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["-created_at"], name="approval_by_age"),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(fields=("task", "call_id"), name="one_approval_for_a_call"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["-created_at"], name="thread_by_age"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("verdict", None)), fields=["project", "id"], name="event_undecided"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("raw", True)), fields=["source", "conversation", "id"], name="event_raw"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["conversation", "-id"], name="event_by_conversation"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["verdict", "-id"], name="event_by_verdict"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("indexed", False), ("verdict__isnull", False)),
                fields=["id"],
                name="event_unindexed",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["decided_at"], name="event_by_decision"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["author", "created_at"], name="event_by_author"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("rule__isnull", False)), fields=["rule", "group", "-id"], name="event_by_rule"
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("state", "pending")),
                fields=["channel", "conversation", "id"],
                name="effect_pending",
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(fields=["conversation", "-id"], name="effect_by_conversation"),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("external_id", ""), _negated=True),
                fields=["external_id"],
                name="effect_by_external_id",
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("state__in", ["failed", "unknown"])), fields=["-id"], name="effect_undelivered"
            ),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(fields=("name", "thread"), name="one_alias_for_a_name"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("status", "pending")),
                fields=["speculative", "-spoken_to", "-priority", "deadline", "created_at"],
                name="task_backlog",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("waiting_for", "machine")), fields=["updated_at"], name="task_without_hands"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("wake_at__isnull", False)), fields=["wake_at"], name="task_timers"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("deadline__isnull", False), ("ended_at", None)),
                fields=["deadline"],
                name="task_deadlines",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("ended_at", None)), fields=["-updated_at"], name="task_unfinished"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False), ("tallied", False)),
                fields=["-ended_at"],
                name="task_untallied",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("indexed", False)), fields=["created_at"], name="task_unindexed"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("retries_left__gt", 0), ("status", "failed")),
                fields=["ended_at"],
                name="task_to_retry",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("waiting_for", "resource")), fields=["created_at"], name="task_claiming"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("verified", True)), fields=["fingerprint"], name="task_reusable"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["status", "-created_at"], name="task_by_status"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["-created_at"], name="task_by_age"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("created_by", "idempotency_key"),
                name="one_task_for_a_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "pending",
                            "running",
                            "waiting_input",
                            "waiting_approval",
                            "needs_human",
                            "succeeded",
                            "failed",
                            "cancelled",
                        ],
                    )
                ),
                name="a_known_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("lease_until__isnull", False), ("status", "running")),
                    models.Q(models.Q(("status", "running"), _negated=True), ("lease_until", None)),
                    _connector="OR",
                ),
                name="leased_while_running",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("ended_at__isnull", False), ("status__in", ["cancelled", "failed", "succeeded"])),
                    models.Q(
                        models.Q(("status__in", ["cancelled", "failed", "succeeded"]), _negated=True),
                        ("ended_at", None),
                    ),
                    _connector="OR",
                ),
                name="dated_when_ended",
            ),
        ),
    ]
