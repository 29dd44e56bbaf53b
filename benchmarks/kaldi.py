"""Forced alignment and one-best decoding of AN4's test set, beside Kaldi's programs.

Our trained Gaussians, graphs and features are written in Kaldi's formats, so both search the very
same model, and their scores can be compared. A search error is an utterance whose score falls short
of an unpruned search's. Kaldi gets the narrowest beam at which it makes no more of them than we do.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import deltaspeech as ds
from benchmarks.peers import installed
from benchmarks.timing import Row, best_seconds
from deltaspeech.acoustic.batch import Batch
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.corpus.headers import measure
from deltaspeech.recognizer.clips import read_clips
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.runtime.shards import start_workers
from deltaspeech.trellis.forward import arc_weights
from deltaspeech.trellis.graphs import NON_EMITTING, Graphs, Weights
from deltaspeech.trellis.options import SearchOptions

MODELS = {
    "monophones": {"context": False, "gaussians": 1000},
    "triphones": {"context": True, "tied_states": 176, "gaussians": 2000},
}
BEAMS = 10, 20, 30, 40, 50, 60, 80, 100, 120, 150, 200, 250, 300, 400, 600  # nats
WIDE = 2000
ROUNDING = 0.1  # nats; Kaldi keeps an utterance's score in float32


def matrix(values: np.ndarray) -> str:
    return "[\n" + "\n".join(" ".join(map(str, row)) for row in values.tolist()) + " ]\n"


def model_text(hmm: HMM) -> str:
    """State s is a phone of one state, whose transition 2 s + 1 emits from mixture s."""
    mixtures, states = hmm.mixtures, range(len(hmm.mixtures.first) - 1)
    text = f"""<TransitionModel> <Topology> <TopologyEntry>
        <ForPhones> {" ".join(str(s + 1) for s in states)} </ForPhones>
        <State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
        </TopologyEntry> </Topology>
        <Triples> {len(states)} {" ".join(f"{s + 1} 0 {s}" for s in states)} </Triples>
        <LogProbs> [ 0 {"-0.693 -0.693 " * len(states)}] </LogProbs> </TransitionModel>
        <DIMENSION> {mixtures.means.shape[1]} <NUMPDFS> {len(states)} """
    for own in map(slice, mixtures.first, mixtures.first[1:]):
        precisions = 1 / mixtures.variances[own]
        text += f"<DiagGMM> <WEIGHTS> [ {' '.join(map(str, mixtures.weights[own]))} ] "
        text += f"<MEANS_INVVARS> {matrix(mixtures.means[own] * precisions)}"
        text += f"<INV_VARS> {matrix(precisions)}</DiagGMM>\n"
    return text


def graph_texts(graphs: Graphs, weights: Weights) -> Iterator[str]:
    """Each utterance's graph as an OpenFst transducer, with every weight on its arcs."""
    costs, arcs = -arc_weights(graphs, weights), graphs.arcs
    emitted = np.where(graphs.state == NON_EMITTING, 0, 2 * graphs.state + 1)
    for start in graphs.start[graphs.which].tolist():
        nodes, number, lines = [start], {start: 0}, []
        for node in nodes:
            own = range(graphs.first_arc[node], graphs.first_arc[node + 1])
            for arc in own:
                if (target := int(arcs.target[arc])) not in number:
                    number[target] = len(nodes)
                    nodes.append(target)
                labels = f"{emitted[target]} {arcs.label[arc] + 1}"
                lines.append(f"{number[node]} {number[target]} {labels} {costs[arc]}\n")
            if not own:
                lines.append(f"{number[node]}\n")
        yield "".join(lines)


def shell(folder: Path, command: str, text: str = "") -> bytes:
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        input=text.encode(), cwd=folder, check=True, stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ).stdout  # fmt: skip


class Kaldi:
    """Kaldi's two searches, on binary files in a folder. Utterances are numbered from 0."""

    def __init__(self, folder: Path, hmm: HMM, batches: list[Batch]) -> None:
        self.run = partial(shell, folder)
        frames = [each for batch in batches for each in hmm.frames(batch.statics)]
        archive = "".join(f"{n} {matrix(each)}" for n, each in enumerate(frames))
        self.count = len(frames)
        self.run("copy-feats ark,t:- ark:feats", archive)
        self.run("gmm-copy - model", model_text(hmm))

    def aligner(self, batches: list[Batch]) -> Callable[..., np.ndarray]:
        texts = [text for each in batches for text in graph_texts(each.graphs, Weights())]
        archive = "".join(f"{n} \n{text}\n" for n, text in enumerate(texts))
        self.run("fstcopy ark,t:- ark:graphs", archive)
        return self._align

    def decoder(self, batches: list[Batch], weights: Weights) -> Callable[..., np.ndarray]:
        text = next(graph_texts(batches[0].graphs, weights))
        self.run(
            "fstcompile | fstrmepslocal | fstminimizeencoded --delta=1e-5 "
            "| fstconvert --fst_type=const >graph",
            text,
        )
        return self._decode

    def _align(self, beam: float) -> np.ndarray:
        lines = self.run(
            f"gmm-align-compiled --beam={beam} --retry-beam={4 * beam} --acoustic-scale=1 "
            "--transition-scale=0 --self-loop-scale=0 model ark:graphs ark:feats ark:ali ark,t:-"
        )
        scores = np.full(self.count, -np.inf)
        for name, score in map(bytes.split, lines.splitlines()):
            scores[int(name)] = float(score)
        return scores

    def _decode(self, beam: float) -> np.ndarray:
        lattices = self.run(
            f"gmm-decode-faster --beam={beam} --acoustic-scale=1 --allow-partial=false "
            "model graph ark:feats ark:words ark:ali ark,t:-"
        )
        scores = np.full(self.count, -np.inf)
        for path in lattices.decode().strip().split("\n\n"):
            costs = np.array(re.findall(r"\t([^\t,]+),([^\t,]+),", path), float)
            scores[int(path.split()[0])] = -costs.sum()
        return scores


def our_scores(decoder: Decoder, batches: list[Batch], search: SearchOptions) -> np.ndarray:
    parts = []
    for batch in batches:
        paths = replace(decoder, options=search).n_best(batch, 1)
        parts.append(np.full(len(batch.statics), -np.inf))
        parts[-1][paths.utterance] = paths.total(decoder.weights)
    return np.concatenate(parts)


def race(
    case: str, decoder: Decoder, batches: list[Batch], kaldi: Callable[..., np.ndarray]
) -> Row:
    """Time our default beam, and the narrowest of Kaldi's that does as well."""
    ours, theirs = partial(our_scores, decoder, batches, decoder.options), cache(kaldi)
    exact = our_scores(decoder, batches, SearchOptions(np.inf, 2**40))
    np.testing.assert_allclose(theirs(WIDE), exact, atol=ROUNDING, rtol=0)

    def errors(scores: np.ndarray) -> int:
        return int((scores < exact - ROUNDING).sum())

    allowed = errors(ours())
    beam = next(beam for beam in (*BEAMS, WIDE) if errors(theirs(beam)) <= allowed)
    seconds = best_seconds({"ours": ours, "Kaldi": partial(kaldi, beam)}, 3)
    notes = {
        "beam, ours / Kaldi's": f"{decoder.options.beam:g} / {beam}",
        "search errors": f"{allowed} / {errors(theirs(beam))}",
    }
    return Row("search", case, seconds, sum(len(each.statics.values) for each in batches), notes)


def searches(name: str, first_pass: FirstPass, test: ds.Corpus) -> Iterator[Row]:
    with start_workers(1, None) as workers:
        clips, _ = read_clips(measure(test)[0], first_pass.front_end, False, workers)
        adapted = list(clips.map(first_pass.adapt))
    hmm = first_pass.hmm
    forced, free = list(map(first_pass.forced, adapted)), list(map(first_pass.free, adapted))
    name = f"{name}, {len(hmm.mixtures.weights):,} Gaussians"
    with tempfile.TemporaryDirectory() as folder:
        kaldi = Kaldi(Path(folder), hmm, free)
        yield race(f"align: {name}", first_pass.aligner, forced, kaldi.aligner(forced))
        yield race(
            f"decode: {name}", first_pass.decoder, free, kaldi.decoder(free, first_pass.weights)
        )


def rows() -> Iterator[Row]:
    if not installed("gmm-decode-faster"):
        return
    etc = ds.fetch("an4") / "etc"
    test = ds.Corpus.load(etc / "an4_test.fileids")
    test = ds.Corpus([replace(each, text=each.text.lower()) for each in test])
    for name, sizes in MODELS.items():
        model = ds.train(
            etc / "an4_train.fileids", lexicon=etc / "an4.dic", lm=etc / "an4.lm", jobs=1,
            settings=sizes | {"adapt": False, "lm_weight": 12, "word_bonus": 0},
        )  # fmt: skip
        yield from searches(name, model.first_pass, test)
