import base64

from tasks.text.redaction import TOKEN_SHAPES

OURS, STRAY = "AKIA" + "IOSFODNN7EXAMPLE", "ghp_" + "a1B2" * 9


def test_a_token_in_output_is_hidden_unless_the_tasks_own_files_hold_it(make_driver):
    driver = make_driver(token_shapes=TOKEN_SHAPES, env={"KEY": STRAY}).open()
    driver.output(f"echo 'KEY = {OURS}' > example.py; echo .env > .gitignore; echo $KEY > .env")
    assert driver.output("cat example.py .env") == f"KEY = {OURS}\n[redacted]"
    whole = base64.b64decode(driver.run("seq 5000; cat example.py .env; seq 5000")["whole"]).decode()
    assert f"KEY = {OURS}\n[redacted]" in whole
