// Controls whose value is a part of the address.
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { go, linkWith } from '../address.js';
import { useSituation } from '../status.js';
import { type Option, Select, TextField } from './fields.js';

export const ALL: Option = ['', 'All'];

interface FilterProps {
  query: URLSearchParams;
  name: string;
  label: string;
}

export function SelectFilter({ query, name, label, options }: FilterProps & { options: (Option | string)[] }): VNode {
  const set = (value: string): void => go(linkWith({ [name]: value }));
  return <Select label={label} options={options} value={query.get(name) ?? ''} set={set} />;
}

/** Takes effect on Enter or on leaving it, so that Back undoes a search and not a letter. */
export function TextFilter({ query, name, label, placeholder }: FilterProps & { placeholder?: string }): VNode {
  const inForce = query.get(name) ?? '';
  const [text, setText] = useState(inForce);
  useEffect(() => setText(inForce), [inForce]);
  // The browser's change event would miss a text that was emptied and then typed again.
  function apply(typed: string): void {
    if (typed !== inForce) go(linkWith({ [name]: typed }));
  }
  function onInput(typed: string): void {
    setText(typed);
    if (typed === '') apply('');
  }
  return (
    <TextField
      type="search"
      label={label}
      look={name === 'search' ? 'wide' : undefined}
      placeholder={placeholder}
      value={text}
      set={onInput}
      onBlur={({ currentTarget }) => apply(currentTarget.value)}
      onKeyDown={({ key, isComposing, currentTarget }) => key === 'Enter' && !isComposing && apply(currentTarget.value)}
    />
  );
}

export function PayerFilters({ query }: { query: URLSearchParams }): VNode {
  const { seesKeys, keys } = useSituation();
  return (
    <>
      {seesKeys && (
        <SelectFilter query={query} name="key" label="Key" options={[ALL, ...keys.map(({ name }) => name)]} />
      )}
      <TextFilter query={query} name="customer" label="Customer" placeholder="All" />
    </>
  );
}
