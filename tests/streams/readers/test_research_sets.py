"""Each layout, on synthetic files."""

import gzip
import json
import shutil

import pytest

from streams.readers.dump import open_dump
from tests.streams.readers.samples import NOON, lines, read_content, shape, tweet, write

TWEET_ID = str((int(NOON * 1000) - 1_288_834_974_657) << 22)


def opened(path):
    rejects = []
    with open_dump([path], on_reject=rejects.append) as dump:
        assert rejects == []
        return dump, list(dump.events())


@pytest.mark.parametrize("archived", [False, True])
def test_pheme_in_both_layouts(tmp_path, archived):
    source = tweet(1, in_reply_to_status_id=5)
    files = {
        "flood-all-rnr-threads/rumours/1/source-tweets/1.json": json.dumps(source, indent=2),
        "flood-all-rnr-threads/rumours/1/reactions/1.json": lines(source),
        "flood-all-rnr-threads/rumours/1/reactions/._1.json": b"\0\5",
        "flood-all-rnr-threads/rumours/1/reactions/2.json": lines(tweet(2, 2)),
        "fire/non-rumours/5/source-tweet/5.json": lines(tweet(5, 5)),
        "fire/non-rumours/5/reactions/1.json": lines(source),
        "threads/en/storm/6/source-tweets/6.json": lines(tweet(6, 6)),
        "threads/en/storm/6/reactions/8.json": lines(tweet(8, 8, in_reply_to_status_id=6)),
        "threads/en/storm/6/retweets.json": lines(tweet(7, 7, retweeted_status=tweet(6, 6))),
        "threads/en/storm/6/annotation.json": '{"is_rumour": "rumour"}',
        "threads/en/storm/6/structure.json": '{"6": {"8": []}}',
        "threads/en/storm/6/who-follows-whom.dat": "107\t106\n",
    }
    path = write(tmp_path / "set", files)
    dump, events = opened(shutil.make_archive(tmp_path / "set", "xztar", path) if archived else path)
    assert shape(events) == [
        ("1", "post", "1", None),
        ("2", "reply", "1", None),
        ("5", "post", "5", None),
        ("6", "post", "6", None),
        ("7", "repost", "6", None),
        ("8", "reply", "6", "6"),
    ]
    assert dump.labels == {"1": "suspect", "5": "organic", "6": "suspect"}
    assert (dump.topics, dump.follows) == ({"1": "flood", "5": "fire", "6": "storm"}, {"107": {"106"}})


def test_a_cut_off_twitter15_tree_keeps_its_root(tmp_path):
    edges = "".join(f"{['10', TWEET_ID, '0.0']}->{[str(n), TWEET_ID, f'{n}.0']}\n" for n in range(11, 200))
    (root, *_), (reject,) = read_content(tmp_path, gzip.compress(edges.encode())[:-40])
    assert (root.id, root.kind, "cut off" in reject.reason) == (TWEET_ID, "post", True)


def test_twitter15_keeps_every_node_once(tmp_path):
    root, a, b, c = ["10", TWEET_ID, "0.0"], ["11", TWEET_ID, "0.5"], ["12", "77", "2.0"], ["13", TWEET_ID, "-3.0"]
    edges = [(["ROOT", "ROOT", "0.0"], root), (root, a), (a, b), (root, b), (b, b), (root, c)]
    files = {
        f"tree/{TWEET_ID}.txt": "".join(f"{parent}->{child}\r\n" for parent, child in edges),
        "label.txt": f"false:{TWEET_ID}\ntrue:2\nnon-rumor:3\nunverified:4\n",
        "source_tweets.txt": f"{TWEET_ID}\ta claim\n",
    }
    dump, events = opened(write(tmp_path, files))
    authors = {event.id: event.author for event in events}
    assert [(event.author, event.kind, event.time - NOON, authors.get(event.parent)) for event in events] == [
        ("10", "post", 0, None),
        ("13", "repost", 0, "10"),
        ("11", "repost", 30, "10"),
        ("12", "reply", 120, "11"),
    ]
    assert (events[0].text, dump.labels) == ("a claim", {TWEET_ID: "suspect", "2": "organic"})


def test_weibo_reads_beijing_time_and_leaks_no_label(tmp_path):
    reposts = [
        {"mid": "r1", "uid": "2", "parent": "", "text": "", "date": "2013-03-12 10:06:00"},
        {"mid": "DehkrcRcA", "uid": "3", "parent": "r1", "text": "真的吗", "date": "01月22日 10:30"},
    ]
    files = {
        "original-microblog/1_aaa_9.json": json.dumps({"text": "甲", "time": 1363053942, "user": "empty"}),
        "original-microblog/2_bbb_9.json": json.dumps(
            {"text": "乙", "time": "Tue Mar 12 10:05:42 +0800 2013", "user": {"followers": 5, "verified": True}}
        ),
        "rumor-repost/1_aaa_9.json": json.dumps(reposts, indent=0),
        "non-rumor-repost/2_bbb_9.json": "[]",
    }
    dump, (rumour, other, first, late) = opened(write(tmp_path, files))
    assert dump.labels == {"aaa": "suspect", "bbb": "organic"}
    assert (rumour.time, rumour.followers, rumour.verified) == (other.time, other.followers, other.verified)
    assert shape([first, late]) == [("r1", "repost", "aaa", "aaa"), ("DehkrcRcA", "repost", "aaa", "r1")]
    assert (first.time - rumour.time, first.text, late.time) == (18, None, 1_453_429_800)  # In 2016.


def test_fakenewsnet_mends_retweet_times_and_keeps_stories_apart(tmp_path):
    below = [{"type": 3, "user": 2, "tweet_id": 6, "time": NOON + 25_210}]
    below += [{"type": 4, "user": 3, "tweet_id": 7, "time": NOON + 20}]
    shared = {"type": 2, "user": 1, "tweet_id": 5, "time": NOON, "children": below}
    files = {
        f"politifact_{label}/{name}.json": lines({"time": None, "type": 1, "tweet_id": name, "children": [shared]})
        for label, name in (("fake", "s"), ("real", "t"))
    }
    dump, events = opened(write(tmp_path, files))
    assert (dump.labels, dump.count) == ({"s": "suspect", "t": "organic"}, 8)
    assert [(event.kind, event.time - NOON, event.parent) for event in events if event.root == "s"] == [
        ("post", 0, None),
        ("quote", 0, "s"),
        ("repost", 10, "s-1"),
        ("reply", 20, "s-1"),
    ]


@pytest.mark.parametrize("ends", [("source", "target"), ("target", "source")])
def test_tree_files_add_delays_along_edges_that_point_either_way(tmp_path, ends):
    nodes = [{"id": 0, "delay": 0, "tweet_text": "A claim"}, {"id": 1, "delay": 10}, {"id": 2, "delay": 5}]
    tree = {"label": "fake", "nodes": nodes, "edges": [dict(zip(ends, pair, strict=True)) for pair in ((1, 0), (2, 1))]}
    files = {"test/t.json": json.dumps(tree), "train/t.json": json.dumps({"edges": [], "nodes": nodes[:1], "label": 0})}
    dump, events = opened(write(tmp_path, files))
    root, *reposts = (event for event in events if event.root == "t")
    assert (root.text, [(event.time - root.time, event.parent) for event in reposts]) == (
        "A claim",
        [(10, "t"), (15, "t#1")],
    )
    assert (dump.labels["t"], sorted(dump.labels.values())) == ("suspect", ["organic", "suspect"])
