"""Our draw and logprobs, in place of those of vLLM's sampler. Its penalties, biases and masks stay."""

import inspect
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm.v1.worker.gpu.sample import logprob, prompt_logprob, sampler
from vllm.v1.worker.gpu.spec_decode import rejection_sampler
from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker

from repro import ops

_stock_scores = logprob.compute_topk_scores
_stock_grammars = StructuredOutputsWorker.apply_grammar_bitmask
# The two releases pass different arguments.
_POSITIONS_AT = list(inspect.signature(sampler.Sampler.sample).parameters).index("pos") - 3
_ROWS_AT_ONCE = 128  # bounds the memory for a long prompt's logprobs


class Sampler(sampler.Sampler):
    # In a step with a grammar, the masked copy of the logits that are yet to be sampled.
    masked: ClassVar[Tensor | None] = None

    def __init__(self, stock: Any) -> None:
        self.__dict__.update(vars(stock))
        # `ops.sample` applies these itself.
        self.sampling_states.apply_temperature = self.sampling_states.apply_min_p = lambda *_: None

    def sample(self, logits: Tensor, requests: Tensor, *rest: Any, **_: Any) -> tuple[Tensor, Tensor]:
        if Sampler.masked is not None:  # vLLM may sample a step's rows in several runs
            logits, later = Sampler.masked.tensor_split([len(logits)])
            Sampler.masked = later if len(later) else None
        logits = self.apply_sampling_params(logits, requests, *rest, skip_top_k_top_p=True)
        states, (on_host, positions) = self.sampling_states, rest[_POSITIONS_AT - 1 : _POSITIONS_AT + 1]

        def option(state: Any) -> Any:
            """One number where the requests agree, which spares a kernel that reads the host's memory."""
            values = state.np[on_host]
            # A tiny top_p is 0 in f32, which only a tensor may hold.
            is_one = (values == values[0]).all() and (values[0] > 0 or state is not states.top_p)
            return values[0].item() if is_one else state.gpu[requests]

        if not states.temperature.np[on_host].any():
            return ops.sample(logits, positions, positions, temperature=0), logits
        tokens = ops.sample(
            logits,
            states.seeds.gpu[requests],
            positions + 1,  # the place of the new token, as in `SeededSampler`
            **{name: option(getattr(states, name)) for name in ("temperature", "top_k", "top_p", "min_p")},
        )
        return tokens, logits


class DraftVerifier(rejection_sampler.RejectionSampler):
    """Accepts a draft while it equals what the sampler draws. So speculation changes no token."""

    def _verify(
        self,
        logits: Tensor,
        draft_logits: Any,
        inputs: Tensor,
        positions: Tensor,
        starts: Tensor,
        batch: Tensor,
        batch_on_host: Any,
        requests: Tensor,
        *rest: Any,
    ) -> tuple[Tensor, Tensor, Tensor]:
        tokens, logits = self.sampler.sample(logits, requests, batch, batch_on_host, positions, inputs, *rest)
        rows = starts[:-1, None] + torch.arange(self.num_speculative_steps + 1, device=starts.device)
        has_draft = rows[:, 1:] < starts[1:, None]
        rows = rows.clamp(max=len(tokens) - 1)
        drawn = tokens[rows]
        agrees = has_draft & (drawn[:, :-1] == inputs[rows[:, 1:]])
        return logits, drawn, agrees.cumprod(1).sum(1, dtype=torch.int32) + 1


def _mask_a_copy(worker: Any, logits: Tensor, *grammars: Any) -> None:
    """vLLM would mask the logits themselves, and so a grammar would change the logprobs."""
    Sampler.masked = logits.clone()
    _stock_grammars(worker, Sampler.masked, *grammars)


def _logprobs(logits: Tensor, tokens: Tensor) -> Tensor:
    pieces = zip(logits.split(_ROWS_AT_ONCE), tokens.long().split(_ROWS_AT_ONCE), strict=True)
    return torch.cat([ops.log_softmax(rows, out_dtype=torch.float32).gather(1, ids) for rows, ids in pieces])


def _scores(
    logits: Tensor,
    num_logprobs: int,
    sampled: Tensor,
    cu_num_logits: Any = None,
    logprob_token_ids_state: Any = None,
    expanded_idx_mapping: Tensor | None = None,
    max_per_req_token_ids: int = 0,
    logits_mode: bool = False,
) -> Any:
    """The scores of the sampled tokens, and of the likeliest or those that a request names."""
    width = max(num_logprobs, max_per_req_token_ids)
    others = ops.top_k(logits, width)[1] if width else sampled.new_empty(len(logits), 0)
    if max_per_req_token_ids:
        counts = logprob_token_ids_state.num_token_ids.gpu[expanded_idx_mapping, None]
        named = logprob_token_ids_state.token_ids.gpu[expanded_idx_mapping, :width]
        others = torch.where(counts > 0, torch.nn.functional.pad(named, (0, width - named.shape[1])), others)
        unused = torch.arange(width, device=logits.device) >= torch.where(counts > 0, counts, num_logprobs)
        others.masked_fill_(unused, 0)
    tokens = torch.cat([sampled[:, None], others], 1)
    scores = logits.gather(1, tokens).float() if logits_mode else _logprobs(logits, tokens)
    if max_per_req_token_ids:
        scores[:, 1:].masked_fill_(unused, -torch.inf)
    ranked = _stock_scores(logits, 0, sampled, cu_num_logits, logits_mode=True)  # it only counts
    return ranked._replace(logprob_token_ids=tokens, logprobs=scores)


_REPLACEMENTS = [
    *((module, "compute_topk_scores", _scores) for module in (sampler, rejection_sampler, prompt_logprob)),
    (prompt_logprob, "compute_token_logprobs", _logprobs),
    (StructuredOutputsWorker, "apply_grammar_bitmask", _mask_a_copy),
]


def replace_logprobs() -> None:
    """vLLM has no hook for these. Its own break ties as the batch falls, and a CPU cannot replay them."""
    for owner, name, function in _REPLACEMENTS:
        setattr(owner, name, function)


def are_logprobs_ours() -> bool:
    return all(getattr(owner, name, None) is function for owner, name, function in _REPLACEMENTS)
