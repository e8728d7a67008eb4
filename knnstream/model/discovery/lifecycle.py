"""The life of a novel cluster: it grows, becomes a category, merges with a twin, and retires."""

from collections import Counter, OrderedDict

from msgspec import Struct, structs

from knnstream.events import Observe
from knnstream.labels import is_within, moved
from knnstream.model.discovery.clusters import Cluster, NovelClusters
from knnstream.model.discovery.naming import agreed_parent, description, names
from knnstream.model.discovery.subjects import Subjects
from knnstream.model.records import ClusterRecord, DiscoveryRecord, MemberRecord
from knnstream.model.taxonomy import Taxonomy
from knnstream.results import Category, Placement
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.prior import common_words

KEPT_MEMBERS = 100
_TWIN_COSINE = 0.5
_TWIN_SEARCH_EVERY = 5  # Texts that join a cluster.
_SLOW = 150  # Novel texts for each one that joins a cluster.
_NEARLY_ALL, _BEYOND_ONE_WORD = 0.8, 0.35
# What is kept of a deleted category: so many words, each from at least so many of its texts.
_TOPIC_WORDS, _TOPIC_HOLDERS = 32, 3


class SavedDiscovery(Struct):
    clock: int = 0  # Novel texts so far.
    clusters: list[Cluster] = []  # Least recently joined first.
    used_names: list[str] = []


class Discovery:
    """The clusters of novel texts, and the categories that some of them have become."""

    def __init__(
        self, settings: ModelSettings, taxonomy: Taxonomy, saved: SavedDiscovery, subjects: Subjects
    ) -> None:
        self.settings = settings
        self._taxonomy = taxonomy
        self._clock = saved.clock
        self._used_names = dict.fromkeys(saved.used_names)
        self.clusters = NovelClusters(saved.clusters, subjects)
        # Both are queues, with the cluster that has been idle longest in front.
        self._unnamed = OrderedDict((c.number, c) for c in saved.clusters if not c.name)
        self.named = OrderedDict((c.name, c) for c in saved.clusters if c.name)

    def record(self) -> DiscoveryRecord:
        """A copy that later events leave alone. Members never change, so it shares them."""
        clusters = [
            ClusterRecord(c.number, c.last_seen, c.members[:], c.size, c.name, c.parent, c.rejected)
            for c in [*self._unnamed.values(), *self.named.values()]
        ]
        return DiscoveryRecord(self._clock, clusters, list(self._used_names))

    def look_up(self, event: Observe) -> Placement:
        if not self.clusters.by_number:
            return Placement()
        similarity, cluster = self._match(self._as_member(event))
        return self._placement(cluster, similarity) if cluster else Placement()

    def observe(self, event: Observe) -> Placement:
        if event.id in self.clusters.by_member:
            member = self.member(event.id)
            if (member.text, member.title) == (event.text, event.title):
                return self.look_up(event)
            self.release(event.id)
        self._clock += 1
        member = self._as_member(event)
        similarity, cluster = self._match(member)
        if cluster is None:
            similarity, cluster = 1.0, Cluster(self._clock, self._clock)
            self.clusters.found(cluster)
        self._touch(cluster)
        born = None
        if not self.clusters.has_repeat(cluster, member.vector):
            self._join(cluster, member)
            cluster.size += 1
            cluster = self._merge_with_twin(cluster)
            if self._is_ripe(cluster, event):
                born = self._name(cluster, event)
        placement = self._placement(cluster, similarity)
        placement.born = born
        self._expire()
        return placement

    def triggered_by(self, event: Observe) -> Category | None:
        """The category that formed when this text was observed, if it still exists."""
        cluster = self.named.get(next(names(event)))
        return self.describe(cluster) if cluster else None

    def member(self, id: str) -> MemberRecord:
        return next(each for each in self.clusters.by_member[id].members if each.id == id)

    def release(self, id: str) -> None:
        """Take a text out of its cluster, because it was labelled, forgotten or replaced."""
        if cluster := self.clusters.by_member.get(id):
            self.clusters.leave(cluster, self.member(id))
            cluster.size -= 1
            if not cluster.members and not cluster.name:
                self.drop(cluster)

    def merge(self, source: Cluster, target: Cluster) -> None:
        # The words that a deleted category left behind are no text, so they join no category.
        members = [each for each in source.members if each.text or each.title or not target.name]
        if source.name:
            self._taxonomy.redirect(source.name, target.name, self.settings.separator)
        self.drop(source)
        for member in members:
            self._join(target, member)
        target.size += source.size
        self._touch(target)

    def reject(self, cluster: Cluster) -> None:
        """Drop a category's texts. Its commonest words stay, to absorb the topic from now on."""
        holders = Counter(word for member in cluster.members for word in member.vector)
        needed = min(_TOPIC_HOLDERS, self.settings.discovery.min_size)
        heaviest = self.clusters.heaviest(cluster, _TOPIC_WORDS)
        topic = {word: weight for word, weight in heaviest if holders[word] >= needed}
        self.drop(cluster)
        if topic:
            cluster.name, cluster.rejected = "", True
            self.clusters.found(cluster)
            self.clusters.join(cluster, MemberRecord(f"\0{cluster.number}", "", "", "", topic))
            self._touch(cluster)

    def drop(self, cluster: Cluster) -> None:
        self.clusters.drop(cluster)
        self._unlist(cluster)

    def move_parents(self, source: str, target: str | None) -> None:
        """Follow a taught subtree that was renamed or, with no target, deleted."""
        separator = self.settings.separator

        def follow(parent: str) -> str:
            if target is None:
                return "" if is_within(parent, source, separator) else parent
            return moved(parent, source, target, separator)

        for cluster in self.clusters.by_number.values():
            cluster.parent = follow(cluster.parent)
            cluster.members = [structs.replace(m, parent=follow(m.parent)) for m in cluster.members]

    def label_of(self, cluster: Cluster) -> str:
        return self.settings.separator.join(filter(None, [cluster.parent, cluster.name]))

    def describe(self, cluster: Cluster) -> Category:
        return description(self.clusters, cluster, self.label_of(cluster), Analyzer(self.settings))

    def _as_member(self, event: Observe) -> MemberRecord:
        vector = self.clusters.weigh(event)
        return MemberRecord(event.id, event.text, event.title, event.parent, vector, event.vector)

    def _match(self, text: MemberRecord) -> tuple[float, Cluster | None]:
        nearest = self.clusters.nearest(text)
        return nearest if nearest[0] >= self.settings.discovery.threshold else (0.0, None)

    def _placement(self, cluster: Cluster, similarity: float) -> Placement:
        label = self.label_of(cluster) if cluster.name else None
        return Placement(f"n{cluster.number}", label, round(min(similarity, 1.0), 4))

    def _touch(self, cluster: Cluster) -> None:
        cluster.last_seen = self._clock
        if cluster.name:
            self.named[cluster.name] = cluster
            self.named.move_to_end(cluster.name)
        else:
            self._unnamed[cluster.number] = cluster
            self._unnamed.move_to_end(cluster.number)

    def _unlist(self, cluster: Cluster) -> None:
        if cluster.name:
            del self.named[cluster.name]
            self._taxonomy.drop_aliases_into(cluster.name, self.settings.separator)
        else:
            del self._unnamed[cluster.number]

    def _join(self, cluster: Cluster, member: MemberRecord) -> None:
        self.clusters.join(cluster, member)
        # A cluster that is no category yet must earn it with its latest texts.
        kept = KEPT_MEMBERS if cluster.name else 2 * self.settings.discovery.min_size
        if len(cluster.members) > kept:
            self.clusters.leave(cluster, cluster.members[0])

    def _merge_with_twin(self, cluster: Cluster) -> Cluster:
        """Return the survivor: the category of the two, or else the older one."""
        if cluster.size % _TWIN_SEARCH_EVERY:
            return cluster
        similarity, twin = self.clusters.twin(cluster)
        if twin is None or similarity < _TWIN_COSINE:
            return cluster
        survivor, other = sorted(
            [cluster, twin], key=lambda each: (not each.name, not each.rejected, each.number)
        )
        self.merge(other, survivor)
        return survivor

    def _is_ripe(self, cluster: Cluster, latest: Observe) -> bool:
        settings = self.settings.discovery
        if cluster.name or cluster.rejected or len(cluster.members) < settings.min_size:
            return False
        if (cohesion := self.clusters.cohesion(cluster)) < settings.min_cohesion:
            return False
        # Given long enough, texts about all sorts of things gather around a word.
        is_slow = self._clock - cluster.number > _SLOW * cluster.size
        return not is_slow or self._has_one_subject(cluster, cohesion, latest)

    def _has_one_subject(self, cluster: Cluster, cohesion: float, latest: Observe) -> bool:
        """Whether nearly all its texts have one word, which is new or is not all they share."""
        heaviest = [word for word, _ in self.clusters.heaviest(cluster, 3)]
        most = max(sum(word in each.vector for each in cluster.members) for word in heaviest)
        if most < _NEARLY_ALL * len(cluster.members):
            return False
        rest = cohesion - self.clusters.cohesion_from(cluster, heaviest[0])
        return rest >= _BEYOND_ONE_WORD * cohesion or _is_new_word(heaviest[0], latest)

    def _name(self, cluster: Cluster, trigger: Observe) -> Category:
        self._unlist(cluster)
        cluster.name = next(name for name in names(trigger) if name not in self._used_names)
        self._used_names[cluster.name] = None
        cluster.parent = agreed_parent(cluster, self.settings.separator)
        self._touch(cluster)
        return self.describe(cluster)

    def _expire(self) -> None:
        settings = self.settings.discovery
        for queue, most, patience in (
            (self._unnamed, settings.max_clusters, settings.expire_after),
            (self.named, settings.max_categories, settings.retire_after),
        ):
            while queue:
                idlest = next(iter(queue.values()))
                if len(queue) <= most and self._clock - idlest.last_seen <= patience:
                    break
                self.drop(idlest)


def _is_new_word(word: str, event: Observe) -> bool:
    """Whether the text has the word, and it is rare in the examples and in the language."""
    is_known = word.isdigit() or word in event.shares or word in common_words()
    return len(word) > 1 and word in event.words and not is_known
