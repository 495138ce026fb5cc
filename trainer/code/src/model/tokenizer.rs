//! A model's vocabulary: T5's unigram pieces, or CodeT5's byte-level BPE.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rlopt_support::files;
use serde_json::{Value, json};
use tokenizers::AddedToken;
use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::BpeTrainer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

/// Every file that a tokenizer may be read from.
pub const FILES: [&str; 4] = ["tokenizer.json", "vocab.json", "merges.txt", "added_tokens.json"];
/// CodeT5's special tokens, in its order. It also has `<extra_id_0>` and so on.
const SPECIAL_TOKENS: [&str; 5] = ["<pad>", "<s>", "</s>", "<unk>", "<mask>"];

/// Turns code into tokens and back.
#[derive(Clone)]
pub struct Tokenizer(tokenizers::Tokenizer);

fn to_anyhow(error: tokenizers::Error) -> anyhow::Error {
    anyhow!("{error}")
}

impl Tokenizer {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let [description, vocabulary, merges, added] = FILES.map(|name| folder.join(name));
        if description.exists() {
            return Self::parse(&files::read_json(&description)?)
                .context(description.display().to_string());
        } else if !vocabulary.exists() {
            bail!(
                "{} has no tokenizer: neither tokenizer.json, nor vocab.json with merges.txt",
                folder.display()
            );
        }
        let text = files::read_text(&merges)?;
        let pairs = text.lines().filter(|line| !line.starts_with("#version"));
        let pairs: Vec<_> = pairs.filter_map(|line| line.trim().split_once(' ')).collect();
        let mut ids: BTreeMap<String, u32> = files::read_json(&vocabulary)?;
        if added.exists() {
            ids.extend(files::read_json::<BTreeMap<String, u32>>(&added)?);
        }
        Self::byte_level(&ids, &pairs)
            .with_context(|| format!("{} with {}", vocabulary.display(), merges.display()))
    }

    fn parse(description: &Value) -> Result<Self> {
        let mut inner =
            tokenizers::Tokenizer::from_bytes(description.to_string()).map_err(to_anyhow)?;
        inner.with_padding(None).with_truncation(None).map_err(to_anyhow)?;
        // A special token in a program is ordinary text: `<s>` may be a template's argument.
        inner.set_encode_special_tokens(true);
        Ok(Self(inner))
    }

    /// Makes a byte-level BPE tokenizer like RoBERTa's, which puts a text between `<s>` and `</s>`.
    fn byte_level(ids: &BTreeMap<String, u32>, merges: &[(&str, &str)]) -> Result<Self> {
        let start = ("<s>", ids.get("<s>").context("it has no <s>")?);
        let end = ("</s>", ids.get("</s>").context("it has no </s>")?);
        let is_special =
            |name: &str| SPECIAL_TOKENS.contains(&name) || name.starts_with("<extra_id_");
        let special = ids.iter().filter(|(name, _)| is_special(name)).map(|(name, id)| {
            json!({"id": id, "content": name, "special": true, "normalized": false,
                "single_word": false, "lstrip": false, "rstrip": false})
        });
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
        Self::parse(&json!({
            "added_tokens": special.collect::<Vec<_>>(),
            "pre_tokenizer": bytes,
            "decoder": bytes,
            "post_processor": {"type": "RobertaProcessing", "cls": start, "sep": end,
                "add_prefix_space": false, "trim_offsets": true},
            "model": {"type": "BPE", "vocab": ids, "merges": merges},
        }))
    }

    /// Learns a byte-level BPE tokenizer of up to `size` tokens from these texts.
    pub fn learn<'a>(texts: impl Iterator<Item = &'a str> + Send, size: usize) -> Result<Self> {
        let trainer = BpeTrainer::builder()
            .vocab_size(size)
            .min_frequency(2)
            .show_progress(false)
            .initial_alphabet(ByteLevel::alphabet().into_iter().collect())
            .special_tokens(SPECIAL_TOKENS.map(|name| AddedToken::from(name, true)).into());
        let ids = SPECIAL_TOKENS.into_iter().map(String::from).zip(0..).collect();
        let mut tokenizer = Self::byte_level(&ids, &[])?;
        tokenizer.0.train(&mut TrainerWrapper::from(trainer.build()), texts).map_err(to_anyhow)?;
        Ok(tokenizer)
    }

    /// Makes a unigram tokenizer spell these texts exactly. It gets the characters that it lacks,
    /// which are returned, and stops folding line breaks and indentation away.
    pub(super) fn add_missing_tokens<'a>(
        &mut self,
        texts: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<char>> {
        let mut description = serde_json::to_value(&self.0)?;
        if description["model"]["type"] != "Unigram" {
            return Ok(Vec::new());
        }
        let used: BTreeSet<char> = texts.flat_map(str::chars).filter(|&c| c != ' ').collect();
        let is_new = |c: &char| self.0.token_to_id(&c.to_string()).is_none();
        let new: Vec<char> = used.into_iter().filter(is_new).collect();
        let pieces = description["model"]["vocab"].as_array_mut().context("it has no pieces")?;
        ensure!(pieces.len() == self.size(), "its added tokens leave no place for new pieces");
        // They become pieces, because an added token would bring a space and split `<=` in two.
        pieces.extend(new.iter().map(|c| json!([c, -15.0])));
        let spaces = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"});
        description["normalizer"] = Value::Null;
        description["pre_tokenizer"] = spaces.clone();
        description["decoder"] = spaces;
        *self = Self::parse(&description)?;
        Ok(new)
    }

    /// The size of the vocabulary, which is one more than the largest token.
    pub fn size(&self) -> usize {
        self.0.get_vocab(true).into_values().max().map_or(0, |largest| largest as usize + 1)
    }

    /// Returns a text's tokens, with the special tokens that the model expects around them.
    pub fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let encoding = self.0.encode_fast(text, true).map_err(to_anyhow)?;
        Ok(encoding.get_ids().iter().map(|&id| id.into()).collect())
    }

    /// Returns the text of some tokens, without the special ones.
    pub fn decode(&self, tokens: &[i64]) -> Result<String> {
        self.0
            .decode(&tokens.iter().map(|&id| id as u32).collect::<Vec<_>>(), true)
            .map_err(to_anyhow)
    }

    /// Decodes each of several outputs.
    pub fn decode_all(&self, outputs: &[Vec<i64>]) -> Result<Vec<String>> {
        outputs.iter().map(|tokens| self.decode(tokens)).collect()
    }

    /// The class that is named here makes `transformers` take `tokenizer.json` as it is.
    pub(super) fn write(&self, folder: &Path, pad: i64, end: i64) -> Result<()> {
        let [pad, end] = [pad, end].map(|id| self.0.id_to_token(id as u32));
        let config = json!({"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": pad,
            "eos_token": end, "clean_up_tokenization_spaces": false, "split_special_tokens": true,
            "model_input_names": ["input_ids", "attention_mask"]});
        files::write(&folder.join("tokenizer_config.json"), &serde_json::to_vec_pretty(&config)?)?;
        files::write(&folder.join(FILES[0]), &serde_json::to_vec(&self.0)?)
    }
}
