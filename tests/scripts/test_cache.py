import skimage.data
from PIL import Image


def test_clear_deletes_only_the_projects_scenes_and_fingerprints(
    run_command, make_env, tmp_path_factory, tmp_path, monkeypatch
):
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path))
    kept_paths = [tmp_path / name for name in ("scenes/tile.tif", "fingerprints/notes.json", "datasets/Set5/baby.png")]
    for path in kept_paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(1000))
    image_path = tmp_path_factory.mktemp("images") / "astronaut.png"  # Large enough for its fingerprint to be cached.
    Image.fromarray(skimage.data.astronaut()).save(image_path)
    env = make_env(images=image_path, episodes=1, models=["edsr-xs"])
    env.reset(seed=0)
    env.unwrapped.manifest()

    def count_files(*options):
        return {row["content"]: row["files"] for row in run_command("cache", *options)["contents"]}

    assert min(count_files().values()) >= 1
    assert count_files("--clear") == {"scenes": 0, "fingerprints": 0, "datasets": 1}
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(kept_paths)
