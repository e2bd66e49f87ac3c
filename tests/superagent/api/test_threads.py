def test_a_merged_thread_leaves_the_list_and_points_at_the_one_that_was_kept(anas_api):
    old, kept = anas_api.start(), anas_api.start()
    merged = anas_api.send(f"threads/{old['thread']}/merge/", {"into": kept["thread"]}).json()
    assert (merged["id"], merged["tasks"]) == (kept["thread"], [old["id"], kept["id"]])
    assert anas_api.rows("threads/") == [merged]
    assert anas_api.read(f"threads/{old['thread']}/").json()["merged_into"] == kept["thread"]
    assert anas_api.send(f"threads/{old['thread']}/merge/", {"into": kept["thread"]}).status_code == 409


def test_an_event_is_split_off_into_a_new_thread(anas_api):
    first, second = (anas_api.tell(text, subject="ticket:1") for text in ("It is slow.", "And the logo is wrong."))
    response = anas_api.send(f"threads/{first['thread']}/split/", {"events": [second["id"]]})
    assert (response.status_code, response.json()["title"]) == (201, "And the logo is wrong.")
    assert [event["id"] for event in anas_api.rows(f"events/?thread={first['thread']}")] == [first["id"]]
    assert anas_api.send(f"threads/{first['thread']}/split/", {}).status_code == 400


def test_what_the_caller_cannot_see_is_neither_merged_nor_split_off(api, anas_api):
    own, others = (each.tell(subject=name, private=True) for each, name in ((anas_api, "a:1"), (api, "b:1")))
    assert anas_api.send(f"threads/{own['thread']}/merge/", {"into": others["thread"]}).status_code == 404
    assert anas_api.send(f"threads/{others['thread']}/merge/", {"into": own["thread"]}).status_code == 404
    public, aside = api.tell(subject="c:1"), api.tell("Between us.", subject="c:1", private=True)
    assert anas_api.send(f"threads/{public['thread']}/split/", {"events": [aside["id"]]}).status_code == 404


def test_a_viewer_may_not_merge(api, api_of):
    old, kept = api.start(), api.start()
    response = api_of("vic", "default:viewer").send(f"threads/{old['thread']}/merge/", {"into": kept["thread"]})
    assert response.status_code == 403
